//! Which column each Rust type is stored in, for `#[derive(Row)]`.

use crate::{AsValue, Date, Decimal, FromValue, Timestamp, Type};

/// A type that can be a field of a derived [`Row`](trait@crate::Row).
///
/// | Rust | Column |
/// |---|---|
/// | `bool`, `i32`, `i64`, `u64`, `f64` | the same |
/// | `i8`, `i16`, `u8`, `u16`; `u32` | `i32`; `i64` |
/// | [`Decimal`], with `#[row(scale = N)]` | `decimal(N)` |
/// | [`Date`], [`Timestamp`] | `date`, `timestamp` |
/// | `String` | `text` |
/// | `Vec<u8>`, `[u8; N]` | `bytes` |
/// | `Option<T>` | that of `T`, allowing NULL |
///
/// Derive it for a wrapper of one of these, and implement it for anything else. Either way, the type
/// can then be a key too.
///
/// ```
/// use forescan::{AsValue, Decimal, Field, FromValue, Row, Type, TypedRow, ValueRef};
///
/// #[derive(Field)]
/// struct Euros(#[row(scale = 2)] Decimal);
///
/// enum Status { Open, Paid }
///
/// impl Field for Status {
///     const TYPE: Type = Type::Text;
/// }
///
/// impl AsValue for Status {
///     fn as_value(&self) -> ValueRef<'_> {
///         ValueRef::Text(match self { Self::Open => "open", Self::Paid => "paid" })
///     }
/// }
///
/// impl FromValue<'_> for Status {
///     fn from_value(value: ValueRef<'_>) -> Option<Self> {
///         match value {
///             ValueRef::Text("open") => Some(Self::Open),
///             ValueRef::Text("paid") => Some(Self::Paid),
///             _ => None,
///         }
///     }
/// }
///
/// #[derive(Row)]
/// struct Invoice { due: Euros, #[row(default = Status::Open)] status: Status }
///
/// let schema = forescan::Schema::new(Invoice::columns())?;
/// assert_eq!(schema.to_string(), "due:decimal(2),status:text=open");
/// # Ok::<(), forescan::Error>(())
/// ```
///
/// These do not compile: a type with no column, a decimal with no scale, a scale on something else,
/// and two kinds of NULL.
///
/// ```compile_fail,E0277
/// #[derive(forescan::Row)]
/// struct Order { tags: Vec<String> }
/// ```
/// ```compile_fail,E0080
/// #[derive(forescan::Row)]
/// struct Order { total: Option<forescan::Decimal> }
/// ```
/// ```compile_fail,E0080
/// #[derive(forescan::Row)]
/// struct Order { #[row(scale = 2)] total: f64 }
/// ```
/// ```compile_fail,E0080
/// #[derive(forescan::Row)]
/// struct Order { note: Option<Option<String>> }
/// ```
pub trait Field: AsValue + for<'a> FromValue<'a> {
    /// The type of its column.
    const TYPE: Type;

    /// Whether its column allows NULL.
    const NULLABLE: bool = false;

    /// Whether the scale in `TYPE` only stands in for one that each field must give.
    #[doc(hidden)]
    const NEEDS_SCALE: bool = false;
}

macro_rules! fields {
    ($($variant:ident: $($field:ty),+;)+) => {$($(
        impl Field for $field {
            const TYPE: Type = Type::$variant;
        }
    )+)+};
}

fields! {
    Bool: bool;
    I32: i8, i16, i32, u8, u16;
    I64: i64, u32;
    U64: u64;
    F64: f64;
    Date: Date;
    Timestamp: Timestamp;
    Text: String;
    Bytes: Vec<u8>;
}

impl<const N: usize> Field for [u8; N] {
    const TYPE: Type = Type::Bytes;
}

impl Field for Decimal {
    const TYPE: Type = Type::Decimal(0);
    const NEEDS_SCALE: bool = true;
}

impl<T: Field> Field for Option<T> {
    const TYPE: Type = {
        assert!(!T::NULLABLE, "a column has one NULL, so it cannot hold an Option of an Option");
        T::TYPE
    };
    const NULLABLE: bool = true;
    const NEEDS_SCALE: bool = T::NEEDS_SCALE;
}

/// What derived code calls. Not a stable interface.
pub mod derived {
    use crate::{Column, Field, Result, RowRef, Type, ValueRef};

    /// All that is asked of a field's type, in one trait, so that a wrong type gets one error.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be stored in a column",
        label = "not a column type",
        note = "use bool, i32, i64, u64, f64, Decimal, Date, Timestamp, String, Vec<u8>, or an Option of one",
        note = "for a type of your own, derive or implement `forescan::Field`"
    )]
    pub trait Stored: Sized {
        /// [`Field::TYPE`], and whether it needs a scale.
        const STORED_AS: (Type, bool);

        /// Its column.
        fn column(name: &str, ty: Type) -> Column;

        /// Reads it.
        fn read(row: RowRef<'_>, position: usize) -> Result<Self>;

        /// Borrows it.
        fn value(&self) -> ValueRef<'_>;
    }

    impl<T: Field> Stored for T {
        const STORED_AS: (Type, bool) = (T::TYPE, T::NEEDS_SCALE);

        fn column(name: &str, ty: Type) -> Column {
            if T::NULLABLE { Column::new(name, ty).nullable() } else { Column::new(name, ty) }
        }

        #[inline(always)]
        fn read(row: RowRef<'_>, position: usize) -> Result<Self> {
            row.get(position)
        }

        #[inline(always)]
        fn value(&self) -> ValueRef<'_> {
            self.as_value()
        }
    }

    /// The type of a column whose field gives no scale.
    #[track_caller]
    pub const fn unscaled((ty, needs_scale): (Type, bool)) -> Type {
        assert!(!needs_scale, "a Decimal needs its decimal places, as in #[row(scale = 2)]");
        ty
    }

    /// The type of a column whose field gives one.
    #[track_caller]
    pub const fn scaled((ty, _): (Type, bool), scale: u8) -> Type {
        assert!(matches!(ty, Type::Decimal(_)), "only a Decimal has a scale");
        Type::Decimal(scale)
    }
}
