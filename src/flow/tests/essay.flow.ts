// A flow with no release terms.
import { defineFlow, entry, evidence, facet, fact, foregroundWork, marked, not, operator, transition } from "@lexops/flow";

const notes = foregroundWork({
  id: "notes",
  instructions: "notes.md",
  inputs: ["topic"],
  outputs: [
    { id: "facts", path: "out/facts.json", media_type: "application/json", max_bytes: 64, schema: "facts.json" },
    { id: "prose", path: "prose.md", media_type: "text/markdown", required: false },
  ],
});

export default defineFlow({
  program: { id: "essay", version: "1", human_identity: "release-owner" },
  declarations: { authorities: ["human"] },
  facets: [facet({ id: "stage", kind: "enum", values: ["drafted", "signed"] }), facet({ id: "seen", kind: "boolean" })],
  evidence: [evidence({ id: "draft", subject: "stage", kind: "work-result" })],
  operators: [
    operator({ id: "draft", state_effect: { assignments: [{ facet: "stage", value: "drafted" }] } }),
    operator({ id: "sign", authority: { any_of: ["human"] }, state_effect: { assignments: [{ facet: "stage", value: "signed" }] } }),
  ],
  work: [notes],
  transitions: [
    transition({ id: "draft", operator: "draft", guard: not(fact("stage")), target: fact("stage", ["drafted"]), priority: 1, work: "notes" }),
    transition({ id: "sign", operator: "sign", guard: fact("stage", ["drafted"]), target: fact("stage", ["signed"]), priority: 2 }),
  ],
  targets: [marked("done", fact("stage", ["signed"]))],
  entries: [entry({ id: "write", target: "done", inputs: ["topic"] })],
});
