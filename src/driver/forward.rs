//! Methods that only pass their call on.

/// Defines methods from their signatures. The macro `$through` makes each body out of the receiver and the call.
macro_rules! forward {
    ($through:ident { $(fn $method:ident($own:ident: $receiver:ty $(, $name:ident: $kind:ty)*) $(-> $out:ty)?;)* }) => {
        $(#[inline]
        fn $method($own: $receiver $(, $name: $kind)*) $(-> $out)? {
            $through!($own, $method($($name),*))
        })*
    };
}
pub(super) use forward;
