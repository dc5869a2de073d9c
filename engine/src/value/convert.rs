//! The traits that let Rust values stand for values and keys.

use crate::{Date, Decimal, Timestamp, Value, ValueRef};

/// A Rust value that can be stored or searched for. Implement it for your own id types.
pub trait AsValue {
    /// The value.
    fn as_value(&self) -> ValueRef<'_>;
}

/// A Rust type that a stored value can be read as.
pub trait FromValue<'a>: Sized {
    /// The value, unless it is NULL, of another type, or out of this type's range.
    fn from_value(value: ValueRef<'a>) -> Option<Self>;
}

macro_rules! copied {
    ($($source:ty),+) => {$(
        impl AsValue for $source {
            #[inline]
            fn as_value(&self) -> ValueRef<'_> {
                (*self).into()
            }
        }
    )+};
}

copied!(
    bool,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    f32,
    f64,
    Decimal,
    Date,
    Timestamp,
    ValueRef<'_>
);

macro_rules! borrowed {
    ($($source:ty),+) => {$(
        impl AsValue for $source {
            #[inline]
            fn as_value(&self) -> ValueRef<'_> {
                self.into()
            }
        }
    )+};
}

borrowed!(str, String, [u8], Vec<u8>, Value);

impl<const N: usize> AsValue for [u8; N] {
    #[inline]
    fn as_value(&self) -> ValueRef<'_> {
        ValueRef::Bytes(self)
    }
}

impl<T: AsValue + ?Sized> AsValue for &T {
    #[inline]
    fn as_value(&self) -> ValueRef<'_> {
        (**self).as_value()
    }
}

impl<T: AsValue> AsValue for Option<T> {
    #[inline]
    fn as_value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::as_value)
    }
}

macro_rules! read_as {
    ($($target:ty { $($variant:ident),+ }),+) => {$(
        impl<'a> FromValue<'a> for $target {
            #[inline(always)]
            fn from_value(value: ValueRef<'a>) -> Option<Self> {
                match value {
                    $(ValueRef::$variant(value) => Self::try_from(value).ok(),)+
                    _ => None,
                }
            }
        }
    )+};
}

read_as!(i8 { I32, I64, U64 }, i16 { I32, I64, U64 }, i32 { I32, I64, U64 }, i64 { I32, I64, U64 });
read_as!(u8 { I32, I64, U64 }, u16 { I32, I64, U64 }, u32 { I32, I64, U64 }, u64 { I32, I64, U64 });
read_as!(i128 { I32, I64, U64 }, bool { Bool }, f64 { F64 }, Decimal { Decimal }, Date { Date });
read_as!(Timestamp { Timestamp }, &'a str { Text }, String { Text }, &'a [u8] { Bytes }, Vec<u8> { Bytes });

impl<const N: usize> FromValue<'_> for [u8; N] {
    #[inline]
    fn from_value(value: ValueRef<'_>) -> Option<Self> {
        <&[u8]>::from_value(value)?.try_into().ok()
    }
}

impl<'a> FromValue<'a> for ValueRef<'a> {
    #[inline(always)]
    fn from_value(value: ValueRef<'a>) -> Option<Self> {
        Some(value)
    }
}

impl FromValue<'_> for Value {
    #[inline]
    fn from_value(value: ValueRef<'_>) -> Option<Self> {
        Some(value.to_value())
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    #[inline(always)]
    fn from_value(value: ValueRef<'a>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// Values for the first columns of an index: one value, a tuple of them, or a list of [`Value`]s.
pub trait Key {
    /// The values, in the order of the index's columns.
    fn values(&self) -> impl Iterator<Item = ValueRef<'_>>;
}

impl<T: AsValue> Key for T {
    #[inline]
    fn values(&self) -> impl Iterator<Item = ValueRef<'_>> {
        std::iter::once(self.as_value())
    }
}

macro_rules! list_keys {
    ($($list:ty),+) => {$(
        impl Key for $list {
            fn values(&self) -> impl Iterator<Item = ValueRef<'_>> {
                self.iter().map(AsValue::as_value)
            }
        }
    )+};
}

list_keys!(Vec<Value>, &Vec<Value>, &[Value], &[ValueRef<'_>]);

macro_rules! tuple_keys {
    ($(($($part:ident $place:tt),*))+) => {$(
        tuple_keys!(@one ($($part,)*); $($part $place),*);
        tuple_keys!(@one &($($part,)*); $($part $place),*);
    )+};
    (@one $tuple:ty; $($part:ident $place:tt),*) => {
        impl<$($part: AsValue),*> Key for $tuple {
            #[inline]
            fn values(&self) -> impl Iterator<Item = ValueRef<'_>> {
                [$(self.$place.as_value()),*].into_iter()
            }
        }
    };
}

tuple_keys!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
