// From a queued ticket to a published index. A person signs off twice: to start the run, and to
// publish exactly the bytes that were built. After a change, run `lexops flow compile`.
import { all, defineFlow, entry, fact, foregroundWork, marked } from "@lexops/flow";
import { trustedDelegation, trustedTransition } from "@lexops/release";

const build = foregroundWork({
  id: "build-index",
  instructions: ".lexops/flows/build-index.md",
  inputs: ["publisher", "queue_commit"],
  outputs: [
    {
      id: "build",
      path: "build.json",
      media_type: "application/json",
      required: true,
      max_bytes: 4096,
      schema: ".lexops/flows/build.schema.json",
    },
  ],
});

export default defineFlow({
  program: {
    id: "index-release",
    version: "1",
    human_identity: "release-owner",
    description: "Build, stage and publish one publisher's index.",
  },
  work: [build],
  transitions: [
    trustedTransition({ id: "ticket.admit", priority: 10 }),
    trustedTransition({ id: "index.stage", priority: 20, work: "build-index" }),
    trustedTransition({ id: "release.publish", priority: 30, requires: { authorities: ["human"] } }),
    trustedTransition({ id: "pointer.swap", priority: 40 }),
    trustedTransition({ id: "staging.cleanup", priority: 50 }),
  ],
  targets: [marked("released", all(fact("pointer", ["current"]), fact("staging", ["empty"])))],
  entries: [
    entry({
      id: "run",
      target: "released",
      inputs: ["publisher", "queue_commit"],
      requires: { authorities: ["human"] },
      delegation: trustedDelegation("autonomy"),
      diagnostics: { explain_on_suspend: true },
    }),
  ],
});
