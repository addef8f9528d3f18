//! The `sets` functions of Flux's CEL, which the cel crate lacks.

use cel::common::functions::Function;
use cel::common::types::{CelBool, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    let functions: [(&str, Function); 3] = [
        ("sets.contains", |lists| compare(&lists, contains)),
        ("sets.equivalent", |lists| compare(&lists, |a, b| contains(a, b) && contains(b, a))),
        ("sets.intersects", |lists| compare(&lists, |a, b| b.iter().any(|it| has(a, *it)))),
    ];
    functions.into_iter().try_for_each(|(name, function)| {
        environment.add_overload(name, name, vec![LIST_TYPE, LIST_TYPE], function)
    })
}

fn compare<'b, 'v>(
    lists: &Operands<'b, 'v>,
    test: fn(&[&dyn Val], &[&dyn Val]) -> bool,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let items = |position: usize| {
        let mut items = lists.get(position)?.as_iterable()?.iter();
        Some(Vec::from_iter(std::iter::from_fn(|| items.next())))
    };
    let both = items(0).zip(items(1));
    let (a, b) =
        both.ok_or_else(|| ExecutionError::function_error("sets", "it needs two lists"))?;
    Ok(CowVal::owned(CelBool::from(test(&a, &b))))
}

fn contains(list: &[&dyn Val], part: &[&dyn Val]) -> bool {
    part.iter().all(|item| has(list, *item))
}

fn has(list: &[&dyn Val], item: &dyn Val) -> bool {
    list.iter().any(|own| own.equals(item))
}
