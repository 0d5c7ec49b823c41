/* The part of ONNX Runtime's binary interface that the plugin and the loader use, so that building needs none of its headers. The
 * names follow ORT's, by which tests/test_plugin_abi.py checks every number and offset here against the real ones. */
#ifndef ORT_CL_ORT_H
#define ORT_CL_ORT_H

#include <stdbool.h>
#include <stdint.h>

/* ORT's tables only grow at the end, so every later release serves this version too. */
enum { OLDEST_API = 24, NEWEST_API = 31 };

/* The functions in the main table, at those versions. */
enum { OLDEST_API_FUNCTIONS = 415, NEWEST_API_FUNCTIONS = 428 };

#define PROVIDER_NAME "OpenCLExecutionProvider"
/* Whoever adds the provider to a session unasked sets this provider option, and afterwards this dynamic option. The
 * session then says in one line where it runs. */
#define ANNOUNCE_KEY "ort_cl.announce"
/* This configuration entry tells the loader that the program has added the provider itself. */
#define HAS_PLUGIN "ort_cl.has_plugin"

/* Positions in ORT's three tables of functions. */
enum {
  EP_TABLE = 1000,
  OrtApi_CreateStatus = 0,
  OrtApi_GetErrorCode = 1,
  OrtApi_GetErrorMessage = 2,
  OrtApi_CreateEnv = 3,
  OrtApi_CreateSession = 7,
  OrtApi_CreateSessionFromArray = 8,
  OrtApi_CreateSessionOptions = 10,
  OrtApi_SetOptimizedModelFilePath = 11,
  OrtApi_CloneSessionOptions = 12,
  OrtApi_EnableCpuMemArena = 18,
  OrtApi_DisableCpuMemArena = 19,
  OrtApi_CreateTensorWithDataAsOrtValue = 49,
  OrtApi_CastTypeInfoToTensorInfo = 55,
  OrtApi_GetOnnxTypeFromTypeInfo = 56,
  OrtApi_GetTensorElementType = 60,
  OrtApi_GetDimensionsCount = 61,
  OrtApi_GetDimensions = 62,
  OrtApi_GetSymbolicDimensions = 63,
  OrtApi_CreateCpuMemoryInfo = 69,
  OrtApi_MemoryInfoGetId = 72,
  OrtApi_KernelContext_GetInput = 90,
  OrtApi_KernelContext_GetOutput = 91,
  OrtApi_ReleaseStatus = 93,
  OrtApi_ReleaseMemoryInfo = 94,
  OrtApi_ReleaseSession = 95,
  OrtApi_ReleaseValue = 96,
  OrtApi_ReleaseSessionOptions = 100,
  OrtApi_AddSessionConfigEntry = 130,
  OrtApi_AddInitializer = 150,
  OrtApi_CreateSessionWithPrepackedWeightsContainer = 168,
  OrtApi_CreateSessionFromArrayWithPrepackedWeightsContainer = 169,
  OrtApi_CreateOpAttr = 211,
  OrtApi_ReleaseOpAttr = 212,
  OrtApi_HasSessionConfigEntry = 237,
  OrtApi_ReadOpAttr = 272,
  OrtApi_SetEpDynamicOptions = 284,
  OrtApi_GetValueInfoName = 289,
  OrtApi_GetValueInfoTypeInfo = 290,
  OrtApi_GetModelEditorApi = 291,
  OrtApi_CreateKeyValuePairs = 295,
  OrtApi_AddKeyValuePair = 296,
  OrtApi_GetKeyValuePairs = 298,
  OrtApi_ReleaseKeyValuePairs = 300,
  OrtApi_RegisterExecutionProviderLibrary = 301,
  OrtApi_GetEpDevices = 303,
  OrtApi_SessionOptionsAppendExecutionProvider_V2 = 304,
  OrtApi_HardwareDevice_Type = 307,
  OrtApi_EpDevice_EpName = 312,
  OrtApi_EpDevice_Device = 316,
  OrtApi_GetEpApi = 317,
  OrtApi_CreateMemoryInfo_V2 = 320,
  OrtApi_ValueInfo_GetInitializerValue = 326,
  OrtApi_ValueInfo_GetExternalInitializerInfo = 327,
  OrtApi_ValueInfo_IsGraphOutput = 330,
  OrtApi_ValueInfo_IsConstantInitializer = 331,
  OrtApi_ValueInfo_IsFromOuterScope = 332,
  OrtApi_Graph_GetName = 333,
  OrtApi_Graph_GetModelPath = 334,
  OrtApi_Graph_GetNumOperatorSets = 336,
  OrtApi_Graph_GetOperatorSets = 337,
  OrtApi_Graph_GetNumInputs = 338,
  OrtApi_Graph_GetInputs = 339,
  OrtApi_Graph_GetNumOutputs = 340,
  OrtApi_Graph_GetOutputs = 341,
  OrtApi_Graph_GetNumNodes = 344,
  OrtApi_Graph_GetNodes = 345,
  OrtApi_Graph_GetParentNode = 346,
  OrtApi_Node_GetName = 349,
  OrtApi_Node_GetOperatorType = 350,
  OrtApi_Node_GetDomain = 351,
  OrtApi_Node_GetNumInputs = 353,
  OrtApi_Node_GetInputs = 354,
  OrtApi_Node_GetNumOutputs = 355,
  OrtApi_Node_GetOutputs = 356,
  OrtApi_Node_GetNumImplicitInputs = 357,
  OrtApi_Node_GetImplicitInputs = 358,
  OrtApi_Node_GetNumAttributes = 359,
  OrtApi_Node_GetAttributes = 360,
  OrtApi_OpAttr_GetTensorAttributeAsOrtValue = 362,
  OrtApi_OpAttr_GetType = 363,
  OrtApi_OpAttr_GetName = 364,
  OrtApi_Node_GetNumSubgraphs = 365,
  OrtApi_Node_GetSubgraphs = 366,
  OrtApi_Node_GetEpName = 368,
  OrtApi_ReleaseExternalInitializerInfo = 369,
  OrtApi_ExternalInitializerInfo_GetFilePath = 370,
  OrtApi_ExternalInitializerInfo_GetFileOffset = 371,
  OrtApi_GetTensorData = 378,
  OrtApi_GetSessionOptionsConfigEntries = 379,
  OrtApi_TensorTypeAndShape_HasShape = 390,
  OrtApi_GetTensorElementTypeAndShapeDataReference = 414,
  OrtEpApi_CreateEpDevice = EP_TABLE + 0,
  OrtEpApi_EpGraphSupportInfo_AddNodesToFuse = EP_TABLE + 2,
  OrtEpApi_EpDevice_AddAllocatorInfo = EP_TABLE + 5,
  OrtEpApi_Value_GetMemoryDevice = EP_TABLE + 7,
  OrtEpApi_MemoryDevice_GetDeviceType = EP_TABLE + 9,
  OrtEpApi_MemoryDevice_GetVendorId = EP_TABLE + 11,
  OrtEpApi_CreateHardwareDevice = EP_TABLE + 16,
  OrtEpApi_CreateKernelRegistry = EP_TABLE + 18,
  OrtEpApi_KernelRegistry_AddKernel = EP_TABLE + 20,
  OrtEpApi_CreateKernelDefBuilder = EP_TABLE + 21,
  OrtEpApi_ReleaseKernelDefBuilder = EP_TABLE + 22,
  OrtEpApi_KernelDefBuilder_SetOperatorType = EP_TABLE + 23,
  OrtEpApi_KernelDefBuilder_SetDomain = EP_TABLE + 24,
  OrtEpApi_KernelDefBuilder_SetSinceVersion = EP_TABLE + 25,
  OrtEpApi_KernelDefBuilder_SetExecutionProvider = EP_TABLE + 26,
  OrtEpApi_KernelDefBuilder_SetInputMemType = EP_TABLE + 27,
  OrtEpApi_KernelDefBuilder_SetOutputMemType = EP_TABLE + 28,
  OrtEpApi_KernelDefBuilder_Build = EP_TABLE + 32,
  OrtEpApi_ReleaseKernelDef = EP_TABLE + 33,
  OrtModelEditorApi_CreateNode = 2 * EP_TABLE + 6,
};

enum {
  k_ORT_FAIL = 1,
  k_ORT_INVALID_ARGUMENT = 2,
  k_ORT_NOT_IMPLEMENTED = 9,
  k_ORT_LOGGING_LEVEL_WARNING = 2,
  k_ONNX_TYPE_TENSOR = 1,
  k_ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 = 23,
  k_ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 = 24,
  k_ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 = 25,
  k_ORT_OP_ATTR_INT = 1,
  k_ORT_OP_ATTR_INTS = 2,
  k_ORT_OP_ATTR_FLOAT = 3,
  k_ORT_OP_ATTR_FLOATS = 4,
  k_ORT_OP_ATTR_STRING = 5,
  k_ORT_OP_ATTR_STRINGS = 6,
  k_ORT_OP_ATTR_GRAPH = 7,
  k_ORT_OP_ATTR_TENSOR = 8,
  k_OrtHardwareDeviceType_CPU = 0,
  k_OrtHardwareDeviceType_GPU = 1,
  k_OrtHardwareDeviceType_NPU = 2,
  k_OrtMemoryInfoDeviceType_CPU = 0,
  k_OrtMemoryInfoDeviceType_GPU = 1,
  k_OrtDeviceMemoryType_DEFAULT = 0,
  k_OrtDeviceAllocator = 0,
  k_OrtMemTypeCPUInput = -2,
  k_OrtMemTypeCPUOutput = -1,
};

/* A pointer to one of ORT's opaque objects. */
typedef uintptr_t ref;
typedef void (*function)(void);

typedef struct {
  const function* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)(void);
} our_OrtApiBase;

/* The tables that the plugin fills in. Each has its full size in OLDEST_API; what is named unused stays NULL. */

typedef struct {
  uint32_t ort_version_supported;
  function GetName, GetVendor, GetSupportedDevices, CreateEp, ReleaseEp, GetVendorId, GetVersion, unused_a;
  function CreateAllocator, ReleaseAllocator, CreateDataTransfer, IsStreamAware, unused_b[5];
} our_OrtEpFactory;

typedef struct {
  uint32_t ort_version_supported;
  function GetName, GetCapability, Compile, ReleaseNodeComputeInfos, unused_a[2], SetDynamicOptions, unused_b[2];
  function CreateAllocator, unused_c[2], GetKernelRegistry, unused_d;
} our_OrtEp;

typedef struct {
  uint32_t ort_version_supported;
  function CreateState, Compute, ReleaseState;
} our_OrtNodeComputeInfo;

typedef struct {
  uint32_t version;
  function Alloc, Free, Info, Reserve, unused[2];
} our_OrtAllocator;

typedef struct {
  uint32_t ort_version_supported;
  function Release, CanCopy, CopyTensors;
} our_OrtDataTransferImpl;

typedef struct {
  uint32_t ort_version_supported, flags;
  function Compute, Release, unused[2];
} our_OrtKernelImpl;

typedef struct {
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
} our_OrtNodeFusionOptions;

#endif
