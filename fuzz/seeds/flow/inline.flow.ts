import { all, any, defineFlow, entry, facet, fact, marked, not, operator, transition } from "@lexops/flow";
import { type TrustedOperator, trustedTransition as trusted } from "@lexops/release";

/* A review before the ticket. */
const reviewed = fact("reviewed", [true]);
const inputs = ["publisher", `queue_commit`] as const;

export default defineFlow({
  program: { id: "seed", version: "1", human_identity: "owner" },
  declarations: { authorities: ["human"] },
  facets: [facet({ id: "reviewed", kind: "boolean" })],
  operators: [operator({ id: "review", state_effect: { assignments: [{ facet: "reviewed", value: true }] } })],
  transitions: [
    transition({ id: "review", operator: "review", target: reviewed, priority: 1, requires: { authorities: ["human"] } }),
    trusted({ id: "ticket.admit", priority: 2, guard: any(reviewed, not(fact("staging"))) }),
  ],
  targets: [marked("done", all(reviewed, fact("ticket", ["admitted"])))],
  entries: [entry({ id: "run", target: "done", inputs: (inputs) })],
});
