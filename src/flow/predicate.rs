//! Conditions on the facets of a run.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Id, Scalar};

/// The facets that are set.
pub(super) type Facets = BTreeMap<Id, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Predicate {
    /// Always holds. Its value is `true`.
    True(bool),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    /// The facet is set, and `values` is empty or has its value.
    Fact {
        facet: Id,
        #[serde(default)]
        values: Vec<Scalar>,
    },
}

impl Predicate {
    pub(super) fn is(facet: &str, value: &str) -> Self {
        Self::Fact { facet: Id::known(facet), values: vec![Scalar(value.to_owned())] }
    }

    pub(super) fn unset(facet: &str) -> Self {
        Self::Not(Box::new(Self::Fact { facet: Id::known(facet), values: Vec::new() }))
    }

    pub(super) fn holds(&self, facets: &Facets) -> bool {
        match self {
            Self::True(flag) => *flag,
            Self::All(parts) => parts.iter().all(|part| part.holds(facets)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(facets)),
            Self::Not(inner) => !inner.holds(facets),
            Self::Fact { facet, values } => facets
                .get(facet)
                .is_some_and(|value| values.is_empty() || values.iter().any(|it| it.0 == *value)),
        }
    }

    /// Each leaf that keeps it from holding, with what the facet is.
    pub(super) fn failing(&self, facets: &Facets) -> Vec<String> {
        self.against(facets, true)
    }

    fn against(&self, facets: &Facets, wanted: bool) -> Vec<String> {
        match self {
            _ if self.holds(facets) == wanted => Vec::new(),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(|part| part.against(facets, wanted)).collect()
            }
            Self::Not(inner) => inner.against(facets, !wanted),
            Self::True(_) => vec!["never".to_owned()],
            Self::Fact { facet, .. } => {
                let leaf = if wanted { self.clone() } else { Self::Not(Box::new(self.clone())) };
                vec![format!(
                    "{leaf} (it is {})",
                    facets.get(facet).map_or("unset", String::as_str)
                )]
            }
        }
    }

    /// The facts that help it to hold, and so lie under no `not`, or under two.
    pub(super) fn wanted(&self) -> Vec<(&Id, &[Scalar])> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::wanted).collect(),
            Self::Fact { facet, values } => vec![(facet, values)],
            Self::Not(inner) => match &**inner {
                Self::Not(twice) => twice.wanted(),
                _ => Vec::new(),
            },
            Self::True(_) => Vec::new(),
        }
    }

    pub(super) fn sort(&mut self) {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                parts.iter_mut().for_each(Self::sort);
                parts.sort_by_cached_key(|part| {
                    serde_json::to_string(part).expect("it is plain data")
                });
            }
            Self::Not(inner) => inner.sort(),
            Self::Fact { values, .. } => {
                values.sort();
                values.dedup();
            }
            Self::True(_) => {}
        }
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: &[Self], word: &str| {
            let part = |part: &Self| match part {
                Self::All(_) | Self::Any(_) => format!("({part})"),
                _ => part.to_string(),
            };
            Vec::from_iter(parts.iter().map(part)).join(word)
        };
        match self {
            Self::True(_) => f.write_str("always"),
            Self::All(parts) => f.write_str(&joined(parts, " and ")),
            Self::Any(parts) => f.write_str(&joined(parts, " or ")),
            Self::Not(inner) => match &**inner {
                Self::Fact { facet, values } if values.is_empty() => write!(f, "{facet} unset"),
                inner => write!(f, "not ({inner})"),
            },
            Self::Fact { facet, values } if values.is_empty() => write!(f, "{facet} set"),
            Self::Fact { facet, values } => {
                write!(f, "{facet}={}", Vec::from_iter(values.iter().map(|it| &it.0[..])).join("|"))
            }
        }
    }
}
