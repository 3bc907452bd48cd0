//! The types that PTX gives to registers, variables and instructions.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
}

macro_rules! scalars {
    ($($variant:ident $name:literal $bits:literal $class:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar {
            $($variant,)*
        }

        impl Scalar {
            /// The type with this name, which has no leading dot.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The width of the whole value; both halves count for a packed type.
            pub const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }

            const fn class(self) -> Class {
                match self {
                    $(Self::$variant => Class::$class,)*
                }
            }
        }
    };
}

scalars! {
    Pred "pred" 1 Predicate,
    B8 "b8" 8 Bits,
    B16 "b16" 16 Bits,
    B32 "b32" 32 Bits,
    B64 "b64" 64 Bits,
    B128 "b128" 128 Bits,
    U8 "u8" 8 Unsigned,
    U16 "u16" 16 Unsigned,
    U32 "u32" 32 Unsigned,
    U64 "u64" 64 Unsigned,
    U16x2 "u16x2" 32 Unsigned,
    S8 "s8" 8 Signed,
    S16 "s16" 16 Signed,
    S32 "s32" 32 Signed,
    S64 "s64" 64 Signed,
    S16x2 "s16x2" 32 Signed,
    E4m3 "e4m3" 8 Float,
    E5m2 "e5m2" 8 Float,
    E4m3x2 "e4m3x2" 16 Float,
    E5m2x2 "e5m2x2" 16 Float,
    F16 "f16" 16 Float,
    F16x2 "f16x2" 32 Float,
    Bf16 "bf16" 16 Float,
    Bf16x2 "bf16x2" 32 Float,
    Tf32 "tf32" 32 Float,
    F32 "f32" 32 Float,
    F64 "f64" 64 Float,
}

impl Scalar {
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self.class(), Class::Signed)
    }

    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.name())
    }
}
