//! Marks what a chart draws at random or takes from the clock, which shows as a difference between two renders.

use serde_json::Value;

pub const NEW: &str = "(random)";
pub const OLD: &str = "(random, drawn earlier)";

/// Puts `mark` into `object` wherever `first` and `second` differ. `object` may have more, such as the server's defaults.
pub fn mark(object: &mut Value, (first, second): (&Value, &Value), mark: &str) {
    match (object, first, second) {
        _ if first == second => {}
        (Value::Object(fields), Value::Object(first), Value::Object(_)) => {
            for (name, inner) in first {
                // The API server moves a Secret's stringData.
                let place =
                    if name == "stringData" && !fields.contains_key(name) { "data" } else { name };
                if let Some(field) = fields.get_mut(place) {
                    self::mark(field, (inner, &second[name]), mark);
                }
            }
        }
        (Value::Array(items), Value::Array(first), Value::Array(_)) => {
            for (index, inner) in first.iter().enumerate() {
                let by_name = items
                    .iter()
                    .position(|it| inner["name"].is_string() && it["name"] == inner["name"]);
                let is_ambiguous =
                    first.iter().filter(|it| it["name"] == inner["name"]).count() > 1;
                if let Some(item) =
                    items.get_mut(by_name.filter(|_| !is_ambiguous).unwrap_or(index))
                {
                    self::mark(item, (inner, &second[index]), mark);
                }
            }
        }
        (Value::String(text), Value::String(first), Value::String(second))
            if text == first && first.lines().count() == second.lines().count() =>
        {
            let lines = first.split('\n').zip(second.split('\n'));
            *text = Vec::from_iter(lines.map(|(one, other)| if one == other { one } else { mark }))
                .join("\n");
        }
        (other, ..) => *other = mark.into(),
    }
}
