//! What the `flow` commands print. Whatever waits ends with the command that takes it further.

use serde_json::json;

use crate::{
    cli::output::{Output, command_line},
    error::{Status, listed},
    flow::{
        Compiled, Decision, Explanation, Id, Identity, Request, Run, State, Suspension, WorkStatus,
        WorkView,
    },
};

/// Stands for a name that only the identity provider knows.
pub(super) const ACTOR: &str = "ACTOR";

fn command(run: &Run, verb: &str, more: &[&str]) -> String {
    let (flow, entry) = (&run.origin.flow, &run.origin.entry);
    format!(
        "lexops flow {verb} --flow {flow} --entry {entry} --run-id {} {}",
        run.id,
        command_line(more)
    )
    .trim_end()
    .to_owned()
}

pub(super) fn resume(run: &Run) -> String {
    command(run, "run", &[])
}

pub(super) fn then(output: Output, command: String) -> Output {
    output.line(format_args!("Next: {command}")).with("next_command", command)
}

pub(super) fn compiled(flows: &[Compiled], verb: &str) -> Output {
    let only = flows.first().filter(|_| flows.len() == 1);
    Output::new(
        json!({ "flows": flows, "program_fingerprint": only.map(|it| it.program_fingerprint) }),
    )
    .lines(flows.iter().map(|it| {
        format!("{verb} {}, with the fingerprint {:.16}", it.flow, it.program_fingerprint)
    }))
}

pub(super) fn list(flows: &[Id], runs: &[(String, State)]) -> Output {
    let last = |state: &State| state.receipts.last().map(|receipt| receipt.transition.clone());
    let described = runs.iter().map(|(id, state)| {
        json!({ "run_id": id, "origin": state.origin, "facets": state.facets, "last_transition": last(state) })
    });
    let line = |(id, state): &(String, State)| {
        let after = last(state).map_or("no step yet".to_owned(), |id| format!("after {id}"));
        format!(
            "{id}  {} {}, {after}  {}",
            state.origin.flow,
            state.origin.entry,
            pairs(&state.origin.inputs)
        )
    };
    Output::new(json!({ "flows": flows, "runs": Vec::from_iter(described) }))
        .line(format_args!("Compiled flows: {}", listed(flows)))
        .lines(runs.iter().map(line))
}

fn pairs<'a, K: std::fmt::Display + 'a>(
    pairs: impl IntoIterator<Item = (&'a K, &'a String)>,
) -> String {
    command_line(pairs.into_iter().map(|(name, value)| format!("{name}={}", value.escape_debug())))
}

fn position(run: &Run, state: &State) -> Output {
    Output::new(json!({
        "flow": run.origin.flow, "entry": run.origin.entry, "target": run.target(), "run_id": run.id,
        "revision": state.revision, "facets": state.facets, "receipts": state.receipts, "grants": state.grants(),
        "code": null, "transition": null, "request": null, "work": null, "next_command": null,
    }))
}

pub(super) fn decision(run: &Run, decision: &Decision, state: &State) -> Output {
    let output = decided(position(run, state), run, decision, state);
    let suspension = match decision {
        Decision::Done => return output,
        Decision::Prescribed(_) => return then(output, resume(run)),
        Decision::Suspended(suspension) => suspension,
    };
    let (exit, hint) = (Status::Waiting as u8, next_after(run, suspension));
    let output = then(output, hint.clone());
    output.with("error", json!({ "code": suspension.code, "message": suspension.reason, "hint": hint, "exit_code": exit })).exit(exit)
}

fn decided(output: Output, run: &Run, decision: &Decision, state: &State) -> Output {
    match decision {
        Decision::Done => {
            let digests = state
                .receipts
                .last()
                .iter()
                .flat_map(|it| &it.digests)
                .map(|(name, it)| format!("  {name} {it}"))
                .collect::<Vec<_>>();
            output
                .with("outcome", "done")
                .line(format_args!("{} has reached `{}`.", run.id, run.target()))
                .lines(digests)
        }
        Decision::Prescribed(step) => output
            .with("outcome", "prescribed")
            .with("transition", &step.transition)
            .with("work_result", step.work_result)
            .line(format_args!(
                "{} may now perform {}, at revision {}.",
                run.id, step.transition, state.revision
            )),
        Decision::Suspended(suspension) => {
            let Suspension { code, reason, transition, request, work } = &**suspension;
            let mut output = output
                .with("outcome", "suspended")
                .with("code", code)
                .with("transition", transition)
                .with("request", request)
                .with("work", work)
                .line(format_args!("{} is suspended: {reason} ({code})", run.id));
            output = request.iter().fold(output, show_request);
            work.iter().fold(output, show_work)
        }
    }
}

fn next_after(run: &Run, suspension: &Suspension) -> String {
    let Some(request) = &suspension.request else {
        return suspension.work.as_ref().map_or_else(|| resume(run), |work| after_work(run, work));
    };
    let actor = match &request.identity {
        Identity::Literal { value } => value,
        Identity::Command { .. } => ACTOR,
    };
    let [request, provider] =
        [request.fingerprint, request.subject.human_identity_provider_fingerprint]
            .map(|it| it.to_string());
    let flags = [
        "--request-fingerprint",
        &request,
        "--human-identity-provider-fingerprint",
        &provider,
        "--human",
        actor,
    ];
    command(run, "authorize", &flags)
}

fn show_request(
    output: Output,
    Request { subject, identity, fingerprint, .. }: &Request,
) -> Output {
    let origin = &subject.origin;
    let mut output = output.fact(
        "flow",
        format_args!("{}, from `{}` to `{}`", origin.flow, origin.entry, subject.target),
    );
    for (name, value) in &origin.inputs {
        output = output.fact("input", pairs([(name, value)]));
    }
    if !subject.entry_activation_authorities.is_empty() {
        output = output.fact("signs off", "that this run begins");
    }
    for authority in &subject.delegated_authorities {
        output = output.fact(
            "delegates",
            format_args!("{authority}: each step that does not require a person by itself"),
        );
    }
    if let Some(step) = &subject.transition {
        output = output
            .fact("signs off", format_args!("{}, once, at revision {}", step.id, step.revision));
        output =
            step.work_result.iter().fold(output, |output, result| output.fact("of work", result));
        output = step.digests.iter().fold(output, |output, (name, digest)| {
            output.fact("acting on", format_args!("{name} {digest}"))
        });
    }
    let who = match identity {
        Identity::Literal { value } => value.clone(),
        Identity::Command { command, args } => {
            format!(
                "for {ACTOR} below, put what `{}` prints",
                command_line([command].into_iter().chain(args))
            )
        }
    };
    output.fact("role", format_args!("{}: {who}", subject.role)).fact("request", fingerprint)
}

fn show_work(mut output: Output, work: &WorkView) -> Output {
    output = match &work.record.status {
        WorkStatus::Requested => output.lines(
            work.instructions.lines().map(|line| format!("  | {line}").trim_end().to_owned()),
        ),
        WorkStatus::InputRequired { prompt, .. } => output.fact("question", indented(prompt)),
        WorkStatus::Blocked { reason } => output.fact("reason", indented(reason)),
        WorkStatus::Completed { result, .. } => return output.fact("result", result),
    };
    output = work.inputs.iter().fold(output, |output, pair| output.fact("input", pairs([pair])));
    output = work.answers.iter().fold(output, |output, answer| {
        output.fact("answer", format_args!("{:.2000}", answer.to_string()))
    });
    work.outputs.iter().fold(output, |output, it| output.fact("output", command_line([&it.file])))
}

/// No line of someone's text can then pass for one of ours.
fn indented(text: &str) -> String {
    text.trim().replace('\n', "\n            ")
}

fn after_work(run: &Run, work: &WorkView) -> String {
    let verb = |verb: &str, more: &[&str]| {
        command(
            run,
            &format!("work {verb}"),
            &[&["--work-id", work.record.id.as_str()], more].concat(),
        )
    };
    match &work.record.status {
        WorkStatus::Requested => verb("complete", &[]),
        WorkStatus::InputRequired { question_id, .. } => {
            verb("answer", &["--question-id", question_id, "--answer", "answer.json"])
        }
        WorkStatus::Blocked { .. } => verb("input-required", &["--prompt", "Can the work go on?"]),
        WorkStatus::Completed { .. } => resume(run),
    }
}

pub(super) fn work(run: &Run, work: &WorkView) -> Output {
    let headline = format!("The work `{}` is {}.", work.record.id, work.record.status.name());
    then(
        show_work(Output::new(work).with("run_id", &run.id).line(headline), work),
        after_work(run, work),
    )
}

pub(super) fn explanation(
    run: &Run,
    Explanation { decision, state, is_recorded, facets, transitions }: &Explanation,
) -> Output {
    let mut output = position(run, state)
        .with("evidence", facets)
        .with("transitions", transitions)
        .line("Facets");
    for facet in facets {
        let set_by = facet.set_by.iter().map(|id| format!(", by {id}"));
        let cited = facet
            .evidence
            .iter()
            .filter_map(|it| Some(format!("; {} {:.16}", it.id, it.fingerprint?)));
        let value = facet.value.as_deref().unwrap_or("unset").escape_debug();
        output = output.fact(
            facet.id.as_str(),
            format_args!("{value}{}", String::from_iter(set_by.chain(cited))),
        );
    }
    output = output.line("Transitions, in the order of their priority");
    let width = transitions.iter().map(|it| it.id.as_str().len()).max().unwrap_or(0);
    for it in transitions {
        let mut holds_up = Vec::new();
        holds_up.extend((!it.failing.is_empty()).then(|| format!("needs {}", listed(&it.failing))));
        holds_up.extend(
            it.work
                .filter(|status| *status != "completed")
                .map(|status| format!("its work is {status}")),
        );
        holds_up.extend(
            (!it.missing_authority.is_empty())
                .then(|| format!("lacks {}", it.missing_authority.join(", and "))),
        );
        let standing = match (it.target_holds, holds_up.is_empty()) {
            (true, _) => "its target holds".to_owned(),
            (false, true) => "ready".to_owned(),
            (false, false) => holds_up.join("; "),
        };
        output = output.line(format_args!("  {:width$}  {standing}", it.id));
    }
    let output = match decision {
        Ok(decision) => decided(output, run, decision, state),
        Err(error) => {
            let output = output.with("outcome", "undecided").with("code", error.code());
            output.line(format_args!("Nothing can be decided: {error}"))
        }
    };
    match decision {
        Ok(Decision::Done) => output,
        _ if !is_recorded => then(output, begin(run)),
        Ok(Decision::Suspended(suspension)) => then(output, next_after(run, suspension)),
        _ => then(output, resume(run)),
    }
}

/// It serves for a run that has no record yet.
fn begin(run: &Run) -> String {
    let (flow, entry) = (&run.origin.flow, &run.origin.entry);
    let inputs = run.origin.inputs.iter();
    let inputs = inputs
        .map(|(name, value)| format!(" --input {}", command_line([format!("{name}={value}")])));
    format!("lexops flow next --flow {flow} --entry {entry}{}", String::from_iter(inputs))
}
