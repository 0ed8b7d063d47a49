//! Text that two regional conventions may interpret differently.

/// The normalized form of a string under each of two conventions, or `None` for a convention that rejects the string.
pub type Interpretations = [Option<String>; 2];

/// Returns the index of the only `Some` entry in `interpretations`, or `None` unless there is exactly one.
pub fn infer_convention(interpretations: &Interpretations) -> Option<usize> {
    match interpretations {
        [Some(_), None] => Some(0),
        [None, Some(_)] => Some(1),
        _ => None,
    }
}
