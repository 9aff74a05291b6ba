// The few CUDA runtime calls that CUB's host code makes, on top of the driver. NVIDIA's runtime
// needs private parts of the driver that the simulator lacks. With this, CUB itself chooses the
// kernels, grids and parameters.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace {

// Filled while the program starts, in no known order with this file's own statics.
std::map<const void*, std::string>& kernel_names() {
  static std::map<const void*, std::string> names;
  return names;
}

CUresult find_kernel(const void* host_stub, CUfunction* function) {
  static CUmodule module;
  if (!module) {
    std::stringstream text;
    text << std::ifstream(PTX_PATH).rdbuf();
    if (CUresult failure = cuModuleLoadData(&module, text.str().c_str())) return failure;
  }
  return cuModuleGetFunction(function, module, kernel_names().at(host_stub).c_str());
}

struct {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
} configuration;

cudaError_t last_error = cudaSuccess;

// The runtime's errors and attributes have the driver's numbers.
cudaError_t noted(CUresult result) {
  if (result != CUDA_SUCCESS) last_error = static_cast<cudaError_t>(result);
  return static_cast<cudaError_t>(result);
}

}  // namespace

extern "C" {

// The PTX comes from a file, so the embedded copy is left alone.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void**, const char* host_stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*, int*) {
  kernel_names()[host_stub] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(CUfunction* kernel, const void* host_stub) { return noted(find_kernel(host_stub, kernel)); }

cudaError_t __cudaLaunchKernel(CUfunction kernel, dim3 grid, dim3 block, void** params, size_t shared_bytes, cudaStream_t stream) {
  return noted(cuLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream, params, nullptr));
}

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

cudaError_t cudaGetDeviceCount(int* count) { return noted(cuDeviceGetCount(count)); }
cudaError_t cudaGetDevice(int* device) { return noted(cuCtxGetDevice(device)); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : noted(CUDA_ERROR_INVALID_DEVICE); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return noted(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device));
}

// CUB picks its tuning by this.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  attributes->ptxVersion = ARCHITECTURE;
  return cudaSuccess;
}

// DeviceScan asks, but only for its log.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  *blocks = 1;
  return cudaSuccess;
}
}
