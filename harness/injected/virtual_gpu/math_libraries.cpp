// The calls of cuBLAS, cuDNN and NVRTC that give an answer. None asks for a workspace.

#include <cublasLt.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstring>

#include "harness/injected/virtual_gpu/device_state.hpp"

namespace membisect::virtual_gpu {
namespace {

constexpr const char* refusal = "not supported by the virtual GPU";

/// Stands for compiled code, which is never run.
constexpr std::array<char, 8> compiled_code{"virtual"};

template <typename T, typename Value>
cudnnStatus_t cudnn_answer(T* wanted, Value value) {
  give(wanted, value);
  return CUDNN_STATUS_SUCCESS;
}

template <typename T, typename Value>
cublasStatus_t cublas_answer(T* wanted, Value value) {
  give(wanted, value);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T, typename Value>
nvrtcResult nvrtc_answer(T* wanted, Value value) {
  give(wanted, value);
  return NVRTC_SUCCESS;
}

/// Of one element of that type; 0 for descriptors, which the caller has made already.
std::size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      return 0;
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_HANDLE:
      return 8;
    default:
      return 4;
  }
}

}  // namespace

STAND_IN const char* cublasGetStatusString(cublasStatus_t /*status*/) { return refusal; }

STAND_IN cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  if (part > PATCH_LEVEL) return CUBLAS_STATUS_INVALID_VALUE;
  return cublas_answer(value, machine().cublas_parts[part]);
}

STAND_IN std::size_t cublasLtGetVersion() {
  const auto [major, minor, patch] = machine().cublas_parts;
  return major * 10000 + minor * 100 + patch;
}

STAND_IN cublasStatus_t cublasGetVersion_v2(cublasHandle_t /*handle*/, int* version) {
  return cublas_answer(version, cublasLtGetVersion());
}

STAND_IN cublasStatus_t cublasGetMathMode(cublasHandle_t /*handle*/, cublasMath_t* mode) {
  return cublas_answer(mode, CUBLAS_DEFAULT_MATH);
}

STAND_IN cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t /*handle*/, cublasPointerMode_t* mode) {
  return cublas_answer(mode, CUBLAS_POINTER_MODE_HOST);
}

STAND_IN cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/, int /*room*/, cublasLtMatmulHeuristicResult_t* results,
    int* count) {
  results[0] = {};
  return cublas_answer(count, 1);
}

STAND_IN std::size_t cudnnGetVersion() { return machine().cudnn; }
STAND_IN std::size_t cudnnGetCudartVersion() { return machine().cuda; }
STAND_IN const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return refusal; }

STAND_IN void cudnnGetLastErrorString(char* text, std::size_t room) {
  if (room > 0) *text = '\0';
}

STAND_IN cudnnStatus_t cudnnGetProperty(libraryPropertyType part, int* value) {
  return part > PATCH_LEVEL ? CUDNN_STATUS_BAD_PARAM : cudnn_answer(value, machine().cudnn_parts[part]);
}

STAND_IN cudnnStatus_t cudnnGetStream(cudnnHandle_t /*handle*/, cudaStream_t* stream) {
  return cudnn_answer(stream, nullptr);
}

STAND_IN cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t /*type*/,
                                                    cudnnBackendDescriptor_t* descriptor) {
  return cudnn_answer(descriptor, new_handle());
}

/// Every graph has one engine, with no notes and no knobs.
STAND_IN cudnnStatus_t cudnnBackendGetAttribute(void* /*descriptor*/, cudnnBackendAttributeName_t name,
                                                cudnnBackendAttributeType_t type, std::int64_t room,
                                                std::int64_t* count, void* elements) {
  const bool is_empty = name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE || name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE ||
                        name == CUDNN_ATTR_ENGINE_KNOB_INFO || name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES;
  if (!is_empty && room > 0 && elements != nullptr) {
    std::memset(elements, 0, size_of(type));
    if (name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT) *static_cast<std::int64_t*>(elements) = 1;
  }
  return cudnn_answer(count, is_empty ? 0 : 1);
}

STAND_IN cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnBatchNormMode_t /*mode*/, cudnnBatchNormOps_t /*operations*/,
    cudnnTensorDescriptor_t /*x*/, cudnnTensorDescriptor_t /*z*/, cudnnTensorDescriptor_t /*y*/,
    cudnnTensorDescriptor_t /*statistics*/, cudnnActivationDescriptor_t /*activation*/, std::size_t* bytes) {
  return cudnn_answer(bytes, 0);
}

STAND_IN cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnBatchNormMode_t /*mode*/, cudnnBatchNormOps_t /*operations*/,
    cudnnTensorDescriptor_t /*x*/, cudnnTensorDescriptor_t /*y*/, cudnnTensorDescriptor_t /*dy*/,
    cudnnTensorDescriptor_t /*dz*/, cudnnTensorDescriptor_t /*dx*/, cudnnTensorDescriptor_t /*statistics*/,
    cudnnActivationDescriptor_t /*activation*/, std::size_t* bytes) {
  return cudnn_answer(bytes, 0);
}

STAND_IN cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    cudnnHandle_t /*handle*/, cudnnBatchNormMode_t /*mode*/, cudnnBatchNormOps_t /*operations*/,
    cudnnActivationDescriptor_t /*activation*/, cudnnTensorDescriptor_t /*x*/, std::size_t* bytes) {
  return cudnn_answer(bytes, 0);
}

// PyTorch compiles some of its element-wise kernels when they are first used.

STAND_IN const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return refusal; }

STAND_IN nvrtcResult nvrtcVersion(int* major, int* minor) {
  give(major, machine().cuda / 1000);
  return nvrtc_answer(minor, machine().cuda % 1000 / 10);
}

STAND_IN nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*program*/, std::size_t* bytes) {
  return nvrtc_answer(bytes, compiled_code.size());
}

STAND_IN nvrtcResult nvrtcGetPTX(nvrtcProgram /*program*/, char* code) {
  std::ranges::copy(compiled_code, code);
  return NVRTC_SUCCESS;
}

STAND_IN nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* bytes) {
  return nvrtcGetPTXSize(program, bytes);
}

STAND_IN nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) { return nvrtcGetPTX(program, code); }

STAND_IN nvrtcResult nvrtcGetLoweredName(nvrtcProgram /*program*/, const char* expression,
                                         const char** name) {
  return nvrtc_answer(name, expression);
}

// These libraries are refused altogether, but their callers then ask why.

STAND_IN const char* cusparseGetErrorString(int /*status*/) { return refusal; }

STAND_IN int cuptiGetResultString(int /*result*/, const char** text) {
  *text = refusal;
  return 0;
}

}  // namespace membisect::virtual_gpu
