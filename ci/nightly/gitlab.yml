# The nightly memory matrix on your own runners. Include it in .gitlab-ci.yml, and add a pipeline schedule.
#
# Every runner needs membisect on its PATH. List your GPUs under CARD as membisect.toml spells them, with `cpu`
# for the cells that have none, and give the runners those tags. To make the latest night the baseline first, run
# the pipeline with the variable MEMBISECT_ACCEPT set to `true`.

.membisect:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $MEMBISECT_ACCEPT == "true"

.membisect-history:
  extends: .membisect
  # One runner must have this tag, or several that share a cache.
  tags: [membisect-history]
  resource_group: membisect-history

memory-plan:
  extends: .membisect-history
  needs: []
  cache:
    key: membisect-history
    paths: [membisect-history]
    policy: pull
  script:
    - mkdir -p membisect-history
    # Cells that broke keep their baselines, and are reported tonight.
    - |
      if [ "${MEMBISECT_ACCEPT:-}" = true ]; then
        membisect matrix --state membisect-history --accept --out accepted || [ $(($? == 1 || $? == 125)) = 1 ]
      fi
  artifacts:
    paths: [membisect-history]
    expire_in: 90 days

memory-cells:
  extends: .membisect
  needs: [memory-plan]
  parallel:
    matrix:
      - CARD: [cpu, a100]
  tags: [$CARD]
  variables:
    GIT_DEPTH: "0" # a bisect goes back to the last good night's commit
  script:
    - membisect matrix --state membisect-history --gpu "$CARD" --out "membisect-cells/$CARD"
  artifacts:
    when: always
    paths: [membisect-cells]
    expire_in: 7 days

memory-report:
  extends: .membisect-history
  needs: [memory-plan, memory-cells]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $MEMBISECT_ACCEPT == "true"
      when: always
  cache:
    key: membisect-history
    paths: [membisect-history]
    policy: pull-push
    when: always
  script:
    - mkdir -p membisect-cells
    - membisect matrix --state membisect-history --merge membisect-cells --out membisect-report
  artifacts:
    when: always
    paths: [membisect-report]
    reports:
      junit: membisect-report/junit.xml
