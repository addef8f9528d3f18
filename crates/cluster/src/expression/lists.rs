//! `first` and `last` of Flux's CEL, which the cel crate lacks. Each gives an optional.

use cel::common::functions::Function;
use cel::common::types::{CelOptional, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    let functions: [(&str, Function); 2] =
        [("first", |list| pick(&list, 1)), ("last", |list| pick(&list, usize::MAX))];
    functions.into_iter().try_for_each(|(name, function)| {
        environment.add_member_overload(name, name, LIST_TYPE, Vec::new(), function)
    })
}

/// The last of the list's first `count` items.
fn pick<'b, 'v>(
    operands: &[CowVal<'b, 'v>],
    count: usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let list = operands.first().and_then(|it| it.as_iterable());
    let mut items =
        list.ok_or_else(|| ExecutionError::function_error("first", "it needs a list"))?.iter();
    let item = std::iter::from_fn(|| items.next()).take(count).last();
    Ok(CowVal::owned(
        item.map_or_else(CelOptional::none, |it| CelOptional::of(Val::clone_as_boxed(it))),
    ))
}
