//! Builds range conditions from split points. The first and last ranges are unbounded, and the first includes NULL.

use super::split_points::SplitPoints;
use crate::selection::SplitPredicate;

/// Returns the predicates on `key` for the ranges between `split_points`. Each value of `key` satisfies exactly one.
pub fn build_range_predicates(key: &str, split_points: &SplitPoints) -> Vec<SplitPredicate> {
    let points = &split_points.literals;
    let Some(first_point) = points.first() else { return vec![SplitPredicate::All] };
    let mut predicates = vec![SplitPredicate::SourceCondition(format!("{key} < {first_point} OR {key} IS NULL"))];

    for index in 0..points.len() {
        // Unless `is_known_ascending` is true, each range must explicitly exclude every earlier range.
        let lower_bounds = if split_points.is_known_ascending { &points[index..=index] } else { &points[..=index] };

        let mut comparisons: Vec<_> = lower_bounds.iter().map(|point| format!("{key} >= {point}")).collect();
        if let Some(upper_bound) = points.get(index + 1) {
            comparisons.push(format!("{key} < {upper_bound}"));
        }
        predicates.push(SplitPredicate::SourceCondition(comparisons.join(" AND ")));
    }
    predicates
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Evaluates a `predicate` that `build_range_predicates` has built for the key `k`.
    fn evaluate_predicate(predicate: &SplitPredicate, key: Option<i64>) -> bool {
        let SplitPredicate::SourceCondition(condition) = predicate else { return true };

        condition
            .split(" OR ")
            .any(|conjunction| conjunction.split(" AND ").all(|comparison| evaluate_comparison(comparison, key)))
    }

    fn evaluate_comparison(comparison: &str, key: Option<i64>) -> bool {
        match comparison.split(' ').collect::<Vec<_>>()[..] {
            ["k", "IS", "NULL"] => key.is_none(),
            ["k", "<", point] => key.is_some_and(|key| key < point.parse().unwrap()),
            ["k", ">=", point] => key.is_some_and(|key| key >= point.parse().unwrap()),
            _ => panic!("unexpected comparison {comparison}"),
        }
    }

    proptest! {
        #[test]
        fn each_key_satisfies_exactly_one_predicate(
            mut points in prop::collection::vec(-9..9i64, 0..9),
            key in prop::option::of(-10..10i64),
            is_known_ascending: bool,
        ) {
            if is_known_ascending {
                points.sort_unstable();
            }
            let split_points = SplitPoints { literals: points.iter().map(i64::to_string).collect(), is_known_ascending };

            let predicates = build_range_predicates("k", &split_points);

            prop_assert_eq!(predicates.iter().filter(|predicate| evaluate_predicate(predicate, key)).count(), 1);
        }
    }
}
