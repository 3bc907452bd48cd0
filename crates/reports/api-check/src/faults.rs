//! The ways in which a kernel dies. Each is a finding, whatever the program does with the error.

use softwarp_findings::{Finding, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelFault {
    Assertion,
    Trap,
    StackOverflow,
    IllegalAddress,
    Misaligned,
    InvalidAddressSpace,
    InvalidCallTarget,
    IllegalInstruction,
    NoProgress,
}

impl KernelFault {
    /// The fault that a status of the runtime or the driver stands for.
    pub fn of_status(status: u32) -> Option<Self> {
        Some(match status {
            700 => Self::IllegalAddress,
            702 => Self::NoProgress,
            710 => Self::Assertion,
            714 => Self::StackOverflow,
            715 => Self::IllegalInstruction,
            716 => Self::Misaligned,
            717 => Self::InvalidAddressSpace,
            718 => Self::InvalidCallTarget,
            719 => Self::Trap,
            _ => return None,
        })
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Assertion | Self::Trap => Kind::Assertion,
            Self::StackOverflow => Kind::StackOverflow,
            Self::IllegalAddress | Self::InvalidAddressSpace | Self::InvalidCallTarget => Kind::InvalidPointer,
            Self::Misaligned => Kind::Misaligned,
            Self::IllegalInstruction => Kind::IllegalInstruction,
            Self::NoProgress => Kind::Deadlock,
        }
    }

    /// A finding that has yet to be given its place.
    pub fn finding(self) -> Finding {
        let (message, help) = match self {
            Self::Assertion => ("an assertion fails in a kernel", "see why the condition is false for that thread"),
            Self::Trap => {
                ("a kernel traps", "see why that thread gets to `__trap()`, or to a library's check that calls it")
            }
            Self::StackOverflow => (
                "a thread's stack overflows",
                "recurse less deeply, or raise the limit with `cudaDeviceSetLimit(cudaLimitStackSize, bytes)`",
            ),
            Self::IllegalAddress => (
                "a kernel is stopped by an illegal memory access",
                "check the kernel's pointers and indices, and the depth of any recursion",
            ),
            Self::Misaligned => {
                ("a kernel is stopped by a misaligned access", "align each address to the size of its access")
            }
            Self::InvalidAddressSpace => (
                "a kernel uses a pointer to a kind of memory that the operation does not allow",
                "atomics work on global and shared memory only, and parameters cannot be written through a pointer",
            ),
            Self::InvalidCallTarget => (
                "a kernel calls through a pointer that is not a device function's",
                "take the function's address, or construct an object with virtual functions, in device code",
            ),
            Self::IllegalInstruction => (
                "a kernel runs an instruction with an operand that the device refuses",
                "check the barrier's number and count, the mask, or the descriptor that is given here",
            ),
            Self::NoProgress => {
                ("a kernel is stopped because it does not end", "see what its threads wait for, or give it less work")
            }
        };
        Finding::new(self.kind(), message).help(help)
    }
}
