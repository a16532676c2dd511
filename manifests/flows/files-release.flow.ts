// From a built folder to a published release. A person signs off twice: to start the run, and to
// publish exactly the files that were built. After a change, run `lexops flow compile`.
import { defineFlow, entry, fact, foregroundWork, marked } from "@lexops/flow";
import { trustedDelegation, trustedTransition } from "@lexops/release";

const build = foregroundWork({
  id: "build-files",
  instructions: ".lexops/flows/build-files.md",
  inputs: ["tag"],
  outputs: [{ id: "build", path: "build.json", media_type: "application/json", required: true, max_bytes: 65536 }],
});

export default defineFlow({
  program: {
    id: "files-release",
    version: "1",
    human_identity: "release-owner",
    description: "Build a folder of files, and publish it under a tag.",
  },
  work: [build],
  transitions: [
    trustedTransition({ id: "files.publish", priority: 10, work: "build-files", requires: { authorities: ["human"] } }),
  ],
  targets: [marked("released", fact("release", ["verified"]))],
  entries: [
    entry({
      id: "run",
      target: "released",
      inputs: ["tag"],
      requires: { authorities: ["human"] },
      delegation: trustedDelegation("autonomy"),
      diagnostics: { explain_on_suspend: true },
    }),
  ],
});
