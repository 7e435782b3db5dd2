//! State names that are probably meant to be the same.
//!
//! Methods share state by its name, so a slip of the pen would make a second, empty state.

use quote::ToTokens;
use syn::Result;

use super::argument::Role;
use super::callback::Callback;
use super::state::State;
use crate::diagnostic::error;

/// Refuses two states of one type whose names nearly match, unless the operator shows that it
/// means two: by an explicit `name`, or by a method that takes both.
pub fn check_state_names(callbacks: &[&Callback]) -> Result<()> {
    let mut uses = Vec::new();
    for (method, callback) in callbacks.iter().enumerate() {
        for argument in &callback.arguments {
            if let Role::State(state) = &argument.role {
                uses.push((method, state, &argument.syntax));
            }
        }
    }
    let uses_of = |state: &State| {
        uses.iter().filter(|(_, each, _)| each.name == state.name).collect::<Vec<_>>()
    };
    let is_deliberate = |one, other| {
        let (one, other) = (uses_of(one), uses_of(other));
        one.iter().chain(&other).any(|(_, state, _)| state.has_explicit_name)
            || one.iter().any(|(method, ..)| other.iter().any(|(each, ..)| each == method))
    };
    let type_of = |state: &State| state.handle.to_token_stream().to_string();

    for (position, &(_, state, syntax)) in uses.iter().enumerate() {
        let meant = uses[..position].iter().find(|&&(_, earlier, _)| {
            is_near_miss(&earlier.name, &state.name)
                && type_of(earlier) == type_of(state)
                && !is_deliberate(earlier, state)
        });
        if let Some((method, meant, _)) = meant {
            let (name, meant, method) = (&state.name, &meant.name, &callbacks[*method].name);
            return Err(error(
                syntax,
                format!("the state `{name}` looks like a misspelling of `{meant}` in `{method}`"),
                format!(
                    "give both one name to share the state, \
                     or write `#[state(name = {name:?})]` to keep two"
                ),
            ));
        }
    }
    Ok(())
}

/// Whether the names differ only in case and underscores, or by a slip in one of their words.
fn is_near_miss(one: &str, other: &str) -> bool {
    let [words, other_words] = [one, other].map(|name| {
        name.split('_').filter(|word| !word.is_empty()).map(str::to_lowercase).collect::<Vec<_>>()
    });
    let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
    if digits(one) != digits(other) {
        return false;
    }
    let mut differing = words.iter().zip(&other_words).filter(|(one, other)| one != other);
    match (differing.next(), differing.next()) {
        (Some((one, other)), None) if words.len() == other_words.len() => is_slip(one, other),
        _ => one != other && words.concat() == other_words.concat(),
    }
}

/// Whether one word is the plural of the other, or one keystroke away from it.
///
/// Real pairs tend to be short (`min`, `max`), or to differ in their first letter (`reads`, `leads`)
/// or in a last one that labels them (`posx`, `posy`). Those do not count.
fn is_slip(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    if short.len() < 3 || short.chars().next() != long.chars().next() {
        return false;
    }
    let is_plural = long.strip_suffix("es") == Some(short)
        || short.strip_suffix('y').is_some_and(|stem| long.strip_suffix("ies") == Some(stem));
    let has_one_wrong_letter = strsim::hamming(short, long) == Ok(1);
    if has_one_wrong_letter {
        return short.len() >= 5 && short.chars().last() == long.chars().last();
    }
    is_plural || strsim::osa_distance(short, long) == 1
}

#[cfg(test)]
mod tests {
    use super::is_near_miss;

    fn verdicts(pairs: &str) -> impl Iterator<Item = (&str, bool)> {
        pairs.split_whitespace().map(|pair| {
            let (one, other) = pair.split_once('/').unwrap();
            assert_eq!(is_near_miss(one, other), is_near_miss(other, one), "{pair}");
            (pair, is_near_miss(one, other))
        })
    }

    #[test]
    fn slips_are_near_misses() {
        let pairs = "total/totals sum/sums entry/entries match/matches count/cuont count/cont \
                     total/totel seen/seeen last_seen/lastseen last_seen/last_sen total/Total";
        for (pair, is_near_miss) in verdicts(pairs) {
            assert!(is_near_miss, "{pair}");
        }
    }

    #[test]
    fn ordinary_pairs_are_not() {
        let pairs = "total/total min/max left/right sum1/sum2 sum/sum2 v1_sum/v2_sum a/b xs/ys \
                     count_a/count_b counta/countb min_price/max_price bids/asks asks/tasks \
                     reads/leads last/list seen/sent sum/sum_x old/new in_count/out_count";
        for (pair, is_near_miss) in verdicts(pairs) {
            assert!(!is_near_miss, "{pair}");
        }
    }
}
