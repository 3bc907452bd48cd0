//! The structures that describe a launch.

use crate::Handle;

/// `dim3`
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

/// `CUlaunchAttribute` and `cudaLaunchAttribute`
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct LaunchAttribute {
    /// One of [`attribute::launch`](crate::attribute::launch).
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 16],
}

/// `CUlaunchConfig`
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `cudaKernelNodeParams` and `CUDA_KERNEL_NODE_PARAMS_v1`. Each user brings its own types of pointers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelNodeParams<Arguments = usize, Extra = usize> {
    pub function: u64,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u32,
    pub arguments: Arguments,
    pub extra: Extra,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelNodeParamsV2<Arguments = usize, Extra = usize> {
    pub launch: KernelNodeParams<Arguments, Extra>,
    /// With the context, it stands in for a function that is null.
    pub kernel: u64,
    pub context: u64,
}

const _: () = assert!(size_of::<LaunchAttribute>() == 72 && size_of::<LaunchConfig>() == 56);
const _: () = assert!(size_of::<KernelNodeParams>() == 56 && size_of::<KernelNodeParamsV2>() == 72);
