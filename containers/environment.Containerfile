# Written by membisect. It installs from pip's default index; to use another: --build-arg PIP_INDEX_URL=...
FROM {image}
ARG PIP_INDEX_URL
{steps}
WORKDIR /work
