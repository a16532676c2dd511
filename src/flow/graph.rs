//! A flow as a Mermaid chart, with where a run stands.

use std::fmt::Write;

use super::{
    Decision, Explanation, Program,
    predicate::Predicate,
    program::{HUMAN, Transition},
};

/// Whether bringing about `earlier` helps `later` to hold. Gives what it contributes.
fn feeds(earlier: &Predicate, later: &Predicate) -> Option<String> {
    let wanted = later.wanted();
    let helps = earlier.wanted().into_iter().find(|(facet, values)| {
        wanted.iter().any(|(other, any)| {
            facet == other && (any.is_empty() || values.iter().any(|it| any.contains(it)))
        })
    });
    helps.map(|(facet, values)| {
        Predicate::Fact { facet: facet.clone(), values: values.to_vec() }.to_string()
    })
}

/// A facet's value is the flow's own text, and must stay text.
fn label(text: &str) -> String {
    let escape = |c: char| match c.is_ascii_alphanumeric() || " .-_=".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}

impl Program {
    pub(crate) fn graph(&self, run: Option<&Explanation>) -> String {
        let transitions = self.by_priority();
        let mut lines = Vec::new();
        for (at, entry) in self.entries.iter().enumerate() {
            let asks = !entry.requires.authorities.is_empty() || entry.delegation.is_some();
            lines.push(format!(
                "e{at}([\"{}{}\"])",
                entry.id,
                if asks { "<br>approval" } else { "" }
            ));
        }
        for (at, transition) in transitions.iter().enumerate() {
            let mut text = transition.id.to_string();
            transition.work.iter().for_each(|work| _ = write!(text, "<br>work: {work}"));
            let mut mandatory = self
                .operator_of(transition)
                .authority
                .all_of
                .iter()
                .chain(&transition.requires.authorities);
            lines.push(format!(
                "t{at}[\"{text}{}\"]",
                if mandatory.any(|id| *id == HUMAN) { "<br>approval" } else { "" }
            ));
        }
        lines.extend(
            self.targets
                .iter()
                .enumerate()
                .map(|(at, target)| format!("g{at}(((\"{}\")))", target.id)),
        );

        // Selection goes by priority, so only an earlier transition is drawn as leading to a later.
        let edges = |earlier: &[&Transition], later: &Predicate, to: &str| {
            let edge = |(from, it): (usize, &&Transition)| {
                Some(format!("t{from} -->|\"{}\"| {to}", label(&feeds(&it.target, later)?)))
            };
            Vec::from_iter(earlier.iter().enumerate().filter_map(edge))
        };
        for (at, transition) in transitions.iter().enumerate() {
            match edges(&transitions[..at], &transition.guard, &format!("t{at}")) {
                none if none.is_empty() => {
                    lines.extend((0..self.entries.len()).map(|from| format!("e{from} --> t{at}")))
                }
                some => lines.extend(some),
            }
        }
        for (at, target) in self.targets.iter().enumerate() {
            lines.extend(edges(&transitions, &target.predicate, &format!("g{at}")));
        }
        lines.extend(run.into_iter().flat_map(|run| self.marks(run, &transitions)));
        lines.iter().fold("flowchart TD".to_owned(), |chart, line| format!("{chart}\n  {line}"))
    }

    fn marks(
        &self,
        Explanation { decision, state, .. }: &Explanation,
        transitions: &[&Transition],
    ) -> Vec<String> {
        let step = |id| transitions.iter().position(|it| it.id == id).map(|at| format!("t{at}"));
        let entry = self
            .entries
            .iter()
            .position(|it| it.id == state.origin.entry)
            .expect("the run began there");
        let mut done =
            Vec::from_iter(state.receipts.iter().filter_map(|it| step(it.transition.clone())));
        let current = match decision {
            Ok(Decision::Done) => {
                done.extend(
                    self.targets
                        .iter()
                        .position(|it| it.id == self.entries[entry].target)
                        .map(|at| format!("g{at}")),
                );
                None
            }
            Ok(Decision::Prescribed(it)) => step(it.transition.clone()),
            Ok(Decision::Suspended(it)) => match it.transition.clone() {
                Some(id) => step(id),
                None => it.request.as_ref().map(|_| format!("e{entry}")),
            },
            Err(_) => None,
        };
        done.push(format!("e{entry}"));
        done.retain(|node| Some(node) != current.as_ref());
        done.sort();
        done.dedup();
        let mut lines = vec![
            "classDef done fill:#d3f0dc,stroke:#1a7f37,color:#111".to_owned(),
            "classDef current fill:#fff1c2,stroke:#9a6700,stroke-width:3px,color:#111".to_owned(),
        ];
        lines.extend((!done.is_empty()).then(|| format!("class {} done", done.join(","))));
        lines.extend(current.map(|node| format!("class {node} current")));
        lines
    }
}
