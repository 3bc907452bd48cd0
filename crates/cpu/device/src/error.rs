//! Every status that CUDA defines. The runtime and driver APIs number them alike, and name them differently.

use std::ffi::CStr;
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each row has the variant and its code, its name after `cudaError` and after `CUDA_ERROR_` (empty where that API
/// lacks it), and the text that programs print.
macro_rules! errors {
    ($($variant:ident = $code:literal, $runtime:literal, $driver:literal, $text:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        pub enum Error {
            $($variant = $code,)*
        }

        impl Error {
            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name of the `cudaError_t`, if there is one.
            pub fn runtime_name(self) -> Option<&'static CStr> {
                match self {
                    $(Self::$variant => (!$runtime.is_empty()).then_some(c_text!("cudaError", $runtime)),)*
                }
            }

            /// The name of the `CUresult`, if there is one.
            pub fn driver_name(self) -> Option<&'static CStr> {
                match self {
                    $(Self::$variant => (!$driver.is_empty()).then_some(c_text!("CUDA_ERROR_", $driver)),)*
                }
            }

            pub fn text(self) -> &'static CStr {
                match self {
                    $(Self::$variant => c_text!($text),)*
                }
            }
        }
    };
}

macro_rules! c_text {
    ($($part:literal),*) => {
        const {
            match CStr::from_bytes_with_nul(concat!($($part,)* "\0").as_bytes()) {
                Ok(text) => text,
                Err(_) => panic!("a literal holds a NUL"),
            }
        }
    };
}

impl Error {
    pub fn code(self) -> u32 {
        self as u32
    }
}

/// Fails with `error` unless `condition` holds.
pub fn ensure<E>(condition: bool, error: E) -> Result<(), E> {
    if condition { Ok(()) } else { Err(error) }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text().to_string_lossy())
    }
}

impl std::error::Error for Error {}

errors! {
    // Variant = code, the name after `cudaError`, the name after `CUDA_ERROR_`, and the text that programs print.
    // An empty name means that the API has no such status.
    InvalidValue = 1, "InvalidValue", "INVALID_VALUE", "invalid argument";
    OutOfMemory = 2, "MemoryAllocation", "OUT_OF_MEMORY", "out of memory";
    NotInitialized = 3, "InitializationError", "NOT_INITIALIZED", "initialization error";
    Deinitialized = 4, "CudartUnloading", "DEINITIALIZED", "driver shutting down";
    ProfilerDisabled = 5, "ProfilerDisabled", "PROFILER_DISABLED",
        "profiler disabled while using external profiling tool";
    ProfilerNotInitialized = 6, "ProfilerNotInitialized", "PROFILER_NOT_INITIALIZED",
        "profiler not initialized: call cudaProfilerInitialize()";
    ProfilerAlreadyStarted = 7, "ProfilerAlreadyStarted", "PROFILER_ALREADY_STARTED", "profiler already started";
    ProfilerAlreadyStopped = 8, "ProfilerAlreadyStopped", "PROFILER_ALREADY_STOPPED", "profiler already stopped";
    InvalidConfiguration = 9, "InvalidConfiguration", "", "invalid configuration argument";
    InvalidPitchValue = 12, "InvalidPitchValue", "", "invalid pitch argument";
    InvalidSymbol = 13, "InvalidSymbol", "", "invalid device symbol";
    InvalidHostPointer = 16, "InvalidHostPointer", "", "invalid host pointer";
    InvalidDevicePointer = 17, "InvalidDevicePointer", "", "invalid device pointer";
    InvalidTexture = 18, "InvalidTexture", "", "invalid texture reference";
    InvalidTextureBinding = 19, "InvalidTextureBinding", "", "texture is not bound to a pointer";
    InvalidChannelDescriptor = 20, "InvalidChannelDescriptor", "", "invalid channel descriptor";
    InvalidMemcpyDirection = 21, "InvalidMemcpyDirection", "", "invalid copy direction for memcpy";
    AddressOfConstant = 22, "AddressOfConstant", "", "invalid address of constant";
    TextureFetchFailed = 23, "TextureFetchFailed", "", "fetch from texture failed";
    TextureNotBound = 24, "TextureNotBound", "", "cannot fetch from a texture that is not bound";
    SynchronizationError = 25, "SynchronizationError", "", "incorrect use of __syncthreads()";
    InvalidFilterSetting = 26, "InvalidFilterSetting", "", "linear filtering not supported for non-float type";
    InvalidNormSetting = 27, "InvalidNormSetting", "", "read as normalized float not supported for data type";
    MixedDeviceExecution = 28, "MixedDeviceExecution", "",
        "device emulation mode and device execution mode cannot be mixed";
    NotYetImplemented = 31, "NotYetImplemented", "", "feature not yet implemented";
    MemoryValueTooLarge = 32, "MemoryValueTooLarge", "", "memory size or pointer value too large to fit in 32 bit";
    StubLibrary = 34, "StubLibrary", "STUB_LIBRARY", "CUDA driver is a stub library";
    InsufficientDriver = 35, "InsufficientDriver", "", "CUDA driver version is insufficient for CUDA runtime version";
    CallRequiresNewerDriver = 36, "CallRequiresNewerDriver", "CALL_REQUIRES_NEWER_DRIVER",
        "API call is not supported in the installed CUDA driver";
    InvalidSurface = 37, "InvalidSurface", "", "invalid surface reference";
    DuplicateVariableName = 43, "DuplicateVariableName", "", "duplicate global variable looked up by string name";
    DuplicateTextureName = 44, "DuplicateTextureName", "", "duplicate texture looked up by string name";
    DuplicateSurfaceName = 45, "DuplicateSurfaceName", "", "duplicate surface looked up by string name";
    DevicesUnavailable = 46, "DevicesUnavailable", "DEVICE_UNAVAILABLE",
        "CUDA-capable device(s) is/are busy or unavailable";
    IncompatibleDriverContext = 49, "IncompatibleDriverContext", "", "incompatible driver context";
    MissingConfiguration = 52, "MissingConfiguration", "", "__global__ function call is not configured";
    PriorLaunchFailure = 53, "PriorLaunchFailure", "", "unspecified launch failure in prior launch";
    LaunchMaxDepthExceeded = 65, "LaunchMaxDepthExceeded", "", "launch would exceed maximum depth of nested launches";
    LaunchFileScopedTex = 66, "LaunchFileScopedTex", "",
        "launch failed because kernel uses unsupported, file-scoped textures (texture objects are supported)";
    LaunchFileScopedSurf = 67, "LaunchFileScopedSurf", "",
        "launch failed because kernel uses unsupported, file-scoped surfaces (surface objects are supported)";
    SyncDepthExceeded = 68, "SyncDepthExceeded", "",
        "cudaDeviceSynchronize failed because caller's grid depth exceeds cudaLimitDevRuntimeSyncDepth";
    LaunchPendingCountExceeded = 69, "LaunchPendingCountExceeded", "",
        "launch failed because launch would exceed cudaLimitDevRuntimePendingLaunchCount";
    InvalidDeviceFunction = 98, "InvalidDeviceFunction", "", "invalid device function";
    NoDevice = 100, "NoDevice", "NO_DEVICE", "no CUDA-capable device is detected";
    InvalidDevice = 101, "InvalidDevice", "INVALID_DEVICE", "invalid device ordinal";
    DeviceNotLicensed = 102, "DeviceNotLicensed", "DEVICE_NOT_LICENSED", "device doesn't have valid Grid license";
    SoftwareValidityNotEstablished = 103, "SoftwareValidityNotEstablished", "", "integrity checks failed";
    StartupFailure = 127, "StartupFailure", "", "startup failure in cuda runtime";
    InvalidImage = 200, "InvalidKernelImage", "INVALID_IMAGE", "device kernel image is invalid";
    InvalidContext = 201, "DeviceUninitialized", "INVALID_CONTEXT", "invalid device context";
    ContextAlreadyCurrent = 202, "", "CONTEXT_ALREADY_CURRENT", "context already current";
    MapFailed = 205, "MapBufferObjectFailed", "MAP_FAILED", "mapping of buffer object failed";
    UnmapFailed = 206, "UnmapBufferObjectFailed", "UNMAP_FAILED", "unmapping of buffer object failed";
    ArrayIsMapped = 207, "ArrayIsMapped", "ARRAY_IS_MAPPED", "array is mapped";
    AlreadyMapped = 208, "AlreadyMapped", "ALREADY_MAPPED", "resource already mapped";
    NoBinary = 209, "NoKernelImageForDevice", "NO_BINARY_FOR_GPU",
        "no kernel image is available for execution on the device";
    AlreadyAcquired = 210, "AlreadyAcquired", "ALREADY_ACQUIRED", "resource already acquired";
    NotMapped = 211, "NotMapped", "NOT_MAPPED", "resource not mapped";
    NotMappedAsArray = 212, "NotMappedAsArray", "NOT_MAPPED_AS_ARRAY", "resource not mapped as array";
    NotMappedAsPointer = 213, "NotMappedAsPointer", "NOT_MAPPED_AS_POINTER", "resource not mapped as pointer";
    EccUncorrectable = 214, "ECCUncorrectable", "ECC_UNCORRECTABLE", "uncorrectable ECC error encountered";
    UnsupportedLimit = 215, "UnsupportedLimit", "UNSUPPORTED_LIMIT", "limit is not supported on this architecture";
    DeviceAlreadyInUse = 216, "DeviceAlreadyInUse", "CONTEXT_ALREADY_IN_USE",
        "exclusive-thread device already in use by a different thread";
    PeerAccessUnsupported = 217, "PeerAccessUnsupported", "PEER_ACCESS_UNSUPPORTED",
        "peer access is not supported between these two devices";
    InvalidPtx = 218, "InvalidPtx", "INVALID_PTX", "a PTX JIT compilation failed";
    InvalidGraphicsContext = 219, "InvalidGraphicsContext", "INVALID_GRAPHICS_CONTEXT",
        "invalid OpenGL or DirectX context";
    NvlinkUncorrectable = 220, "NvlinkUncorrectable", "NVLINK_UNCORRECTABLE",
        "uncorrectable NVLink error detected during the execution";
    JitCompilerNotFound = 221, "JitCompilerNotFound", "JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found";
    UnsupportedPtxVersion = 222, "UnsupportedPtxVersion", "UNSUPPORTED_PTX_VERSION",
        "the provided PTX was compiled with an unsupported toolchain.";
    JitCompilationDisabled = 223, "JitCompilationDisabled", "JIT_COMPILATION_DISABLED",
        "PTX JIT compilation was disabled";
    UnsupportedExecAffinity = 224, "UnsupportedExecAffinity", "UNSUPPORTED_EXEC_AFFINITY",
        "the provided execution affinity is not supported";
    UnsupportedDevSideSync = 225, "UnsupportedDevSideSync", "UNSUPPORTED_DEVSIDE_SYNC",
        "the provided PTX contains unsupported call to cudaDeviceSynchronize";
    Contained = 226, "Contained", "CONTAINED", "Invalid access of peer GPU memory over nvlink or a hardware error";
    InvalidSource = 300, "InvalidSource", "INVALID_SOURCE", "device kernel image is invalid";
    FileNotFound = 301, "FileNotFound", "FILE_NOT_FOUND", "file not found";
    SharedObjectSymbolNotFound = 302, "SharedObjectSymbolNotFound", "SHARED_OBJECT_SYMBOL_NOT_FOUND",
        "shared object symbol not found";
    SharedObjectInitFailed = 303, "SharedObjectInitFailed", "SHARED_OBJECT_INIT_FAILED",
        "shared object initialization failed";
    OperatingSystem = 304, "OperatingSystem", "OPERATING_SYSTEM",
        "OS call failed or operation not supported on this OS";
    InvalidHandle = 400, "InvalidResourceHandle", "INVALID_HANDLE", "invalid resource handle";
    IllegalState = 401, "IllegalState", "ILLEGAL_STATE", "the operation cannot be performed in the present state";
    LossyQuery = 402, "LossyQuery", "LOSSY_QUERY", "attempted introspection would be semantically lossy";
    NotFound = 500, "SymbolNotFound", "NOT_FOUND", "named symbol not found";
    NotReady = 600, "NotReady", "NOT_READY", "device not ready";
    IllegalAddress = 700, "IllegalAddress", "ILLEGAL_ADDRESS", "an illegal memory access was encountered";
    LaunchOutOfResources = 701, "LaunchOutOfResources", "LAUNCH_OUT_OF_RESOURCES",
        "too many resources requested for launch";
    LaunchTimeout = 702, "LaunchTimeout", "LAUNCH_TIMEOUT", "the launch timed out and was terminated";
    LaunchIncompatibleTexturing = 703, "LaunchIncompatibleTexturing", "LAUNCH_INCOMPATIBLE_TEXTURING",
        "launch uses incompatible texturing mode";
    PeerAccessAlreadyEnabled = 704, "PeerAccessAlreadyEnabled", "PEER_ACCESS_ALREADY_ENABLED",
        "peer access is already enabled";
    PeerAccessNotEnabled = 705, "PeerAccessNotEnabled", "PEER_ACCESS_NOT_ENABLED", "peer access has not been enabled";
    PrimaryContextActive = 708, "SetOnActiveProcess", "PRIMARY_CONTEXT_ACTIVE",
        "cannot set while device is active in this process";
    ContextIsDestroyed = 709, "ContextIsDestroyed", "CONTEXT_IS_DESTROYED", "context is destroyed";
    Assert = 710, "Assert", "ASSERT", "device-side assert triggered";
    TooManyPeers = 711, "TooManyPeers", "TOO_MANY_PEERS", "peer mapping resources exhausted";
    HostMemoryAlreadyRegistered = 712, "HostMemoryAlreadyRegistered", "HOST_MEMORY_ALREADY_REGISTERED",
        "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, "HostMemoryNotRegistered", "HOST_MEMORY_NOT_REGISTERED",
        "pointer does not correspond to a registered memory region";
    HardwareStackError = 714, "HardwareStackError", "HARDWARE_STACK_ERROR", "hardware stack error";
    IllegalInstruction = 715, "IllegalInstruction", "ILLEGAL_INSTRUCTION", "an illegal instruction was encountered";
    MisalignedAddress = 716, "MisalignedAddress", "MISALIGNED_ADDRESS", "misaligned address";
    InvalidAddressSpace = 717, "InvalidAddressSpace", "INVALID_ADDRESS_SPACE",
        "operation not supported on global/shared address space";
    InvalidPc = 718, "InvalidPc", "INVALID_PC", "invalid program counter";
    LaunchFailure = 719, "LaunchFailure", "LAUNCH_FAILED", "unspecified launch failure";
    CooperativeLaunchTooLarge = 720, "CooperativeLaunchTooLarge", "COOPERATIVE_LAUNCH_TOO_LARGE",
        "too many blocks in cooperative launch";
    TensorMemoryLeak = 721, "TensorMemoryLeak", "TENSOR_MEMORY_LEAK", "tensor memory not completely freed";
    NotPermitted = 800, "NotPermitted", "NOT_PERMITTED", "operation not permitted";
    NotSupported = 801, "NotSupported", "NOT_SUPPORTED", "operation not supported";
    SystemNotReady = 802, "SystemNotReady", "SYSTEM_NOT_READY", "system not yet initialized";
    SystemDriverMismatch = 803, "SystemDriverMismatch", "SYSTEM_DRIVER_MISMATCH",
        "system has unsupported display driver / cuda driver combination";
    CompatNotSupportedOnDevice = 804, "CompatNotSupportedOnDevice", "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "forward compatibility was attempted on non supported HW";
    MpsConnectionFailed = 805, "MpsConnectionFailed", "MPS_CONNECTION_FAILED",
        "MPS client failed to connect to the MPS control daemon or the MPS server";
    MpsRpcFailure = 806, "MpsRpcFailure", "MPS_RPC_FAILURE",
        "the remote procedural call between the MPS server and the MPS client failed";
    MpsServerNotReady = 807, "MpsServerNotReady", "MPS_SERVER_NOT_READY",
        "MPS server is not ready to accept new MPS client requests";
    MpsMaxClientsReached = 808, "MpsMaxClientsReached", "MPS_MAX_CLIENTS_REACHED",
        "the hardware resources required to create MPS client have been exhausted";
    MpsMaxConnectionsReached = 809, "MpsMaxConnectionsReached", "MPS_MAX_CONNECTIONS_REACHED",
        "the hardware resources required to support device connections have been exhausted";
    MpsClientTerminated = 810, "MpsClientTerminated", "MPS_CLIENT_TERMINATED",
        "the MPS client has been terminated by the server";
    CdpNotSupported = 811, "CdpNotSupported", "CDP_NOT_SUPPORTED",
        "is using CUDA Dynamic Parallelism, but the current configuration, like MPS, does not support it";
    CdpVersionMismatch = 812, "CdpVersionMismatch", "CDP_VERSION_MISMATCH",
        "unsupported interaction between different versions of CUDA Dynamic Parallelism";
    StreamCaptureUnsupported = 900, "StreamCaptureUnsupported", "STREAM_CAPTURE_UNSUPPORTED",
        "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, "StreamCaptureInvalidated", "STREAM_CAPTURE_INVALIDATED",
        "operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, "StreamCaptureMerge", "STREAM_CAPTURE_MERGE",
        "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = 903, "StreamCaptureUnmatched", "STREAM_CAPTURE_UNMATCHED",
        "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = 904, "StreamCaptureUnjoined", "STREAM_CAPTURE_UNJOINED",
        "capturing stream has unjoined work";
    StreamCaptureIsolation = 905, "StreamCaptureIsolation", "STREAM_CAPTURE_ISOLATION",
        "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, "StreamCaptureImplicit", "STREAM_CAPTURE_IMPLICIT",
        "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, "CapturedEvent", "CAPTURED_EVENT",
        "operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = 908, "StreamCaptureWrongThread", "STREAM_CAPTURE_WRONG_THREAD",
        "attempt to terminate a thread-local capture sequence from another thread";
    Timeout = 909, "Timeout", "TIMEOUT", "wait operation timed out";
    GraphExecUpdateFailure = 910, "GraphExecUpdateFailure", "GRAPH_EXEC_UPDATE_FAILURE",
        "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    ExternalDevice = 911, "ExternalDevice", "EXTERNAL_DEVICE",
        "an async error has occured in external entity outside of CUDA";
    InvalidClusterSize = 912, "InvalidClusterSize", "INVALID_CLUSTER_SIZE",
        "a kernel launch error has occurred due to cluster misconfiguration";
    FunctionNotLoaded = 913, "FunctionNotLoaded", "FUNCTION_NOT_LOADED",
        "the function handle is not loaded when calling an API that requires a loaded function";
    InvalidResourceType = 914, "InvalidResourceType", "INVALID_RESOURCE_TYPE",
        "one or more resources passed in are not valid resource types for the operation";
    InvalidResourceConfiguration = 915, "InvalidResourceConfiguration", "INVALID_RESOURCE_CONFIGURATION",
        "one or more resources are insufficient or non-applicable for the operation";
    KeyRotation = 916, "", "KEY_ROTATION", "an error happened during the key rotation sequence";
    Unknown = 999, "Unknown", "UNKNOWN", "unknown error";
}
