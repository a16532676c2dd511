// Written by `lexops flow init`, for editors and `tsc`. lexops itself never reads it.

declare module "@lexops/flow" {
  /** Ids are lower-case letters and digits, joined by `.`, `_` or `-`. */
  interface Part {
    readonly id: string;
    /** For people. It is no part of the program's fingerprint. */
    readonly description?: string;
  }

  export type Predicate =
    | { readonly true: true }
    | { readonly all: readonly Predicate[] }
    | { readonly any: readonly Predicate[] }
    | { readonly not: Predicate }
    | { readonly fact: { readonly facet: string; readonly values?: readonly (string | boolean)[] } };

  /** One variable of a run. It starts unset. */
  export type Facet = Part &
    ({ readonly kind: "enum"; readonly values: readonly string[] } | { readonly kind: "string" | "boolean" });

  /** What `lexops flow explain` cites for a facet. */
  export interface Evidence extends Part {
    readonly subject: string;
    readonly kind: "receipt" | "work-result";
  }

  /** An operator of the flow's own. It can only assign the flow's own facets. */
  export interface Operator extends Part {
    readonly capabilities?: readonly string[];
    readonly authority?: { readonly any_of?: readonly string[]; readonly all_of?: readonly string[] };
    readonly effects?: readonly string[];
    readonly verifier?: string | null;
    /** A transition. An operator with effects needs one. */
    readonly recovery?: string | null;
    readonly state_effect: {
      readonly assignments: readonly { readonly facet: string; readonly value: string | boolean }[];
    };
  }

  export interface Output extends Part {
    /** Under the folder that the request names. */
    readonly path: string;
    readonly media_type: "text/plain" | "text/markdown" | "application/json";
    /** True by default. */
    readonly required?: boolean;
    /** 1 MiB by default, and at most 16 MiB. */
    readonly max_bytes?: number;
    /** The path of a JSON Schema, from the folder of lexops.toml. */
    readonly schema?: string;
  }

  /** Something that a person or an agent does, and whose outputs are then sealed. */
  export interface Work extends Part {
    /** The path of a text file, from the folder of lexops.toml. */
    readonly instructions: string;
    readonly inputs?: readonly string[];
    readonly outputs: readonly Output[];
  }

  /** Each of these must be held, beside whatever the operator demands. */
  export interface Requires {
    readonly authorities?: readonly string[];
  }

  export interface Transition extends Part {
    readonly operator: string;
    readonly guard?: Predicate;
    /** What must hold once it has been performed. */
    readonly target: Predicate;
    /** Positive and unique. The lowest goes first. */
    readonly priority: number;
    readonly requires?: Requires;
    readonly work?: string | null;
  }

  /** A state that ends a run. */
  export interface Target extends Part {
    readonly predicate: Predicate;
  }

  export interface Delegation {
    readonly authorities: readonly ["autonomy"];
  }

  /** A way to start a run. */
  export interface Entry extends Part {
    readonly target: string;
    readonly inputs?: readonly string[];
    /** A person must let the run begin. That approves no transition. */
    readonly requires?: { readonly authorities?: readonly "human"[] };
    readonly delegation?: Delegation | null;
    readonly diagnostics?: { readonly explain_on_suspend?: boolean };
  }

  export interface Flow {
    readonly program: Part & {
      readonly version: string;
      /** The role under [flows.identity] in lexops.toml whose holder approves. */
      readonly human_identity?: string | null;
    };
    /** Trusted transitions add their own. */
    readonly declarations?: {
      readonly capabilities?: readonly string[];
      readonly authorities?: readonly string[];
      readonly effects?: readonly string[];
      readonly verifiers?: readonly string[];
    };
    readonly facets?: readonly Facet[];
    readonly evidence?: readonly Evidence[];
    readonly operators?: readonly Operator[];
    readonly work?: readonly Work[];
    readonly transitions: readonly Transition[];
    readonly targets: readonly Target[];
    readonly entries: readonly Entry[];
  }

  export function defineFlow(flow: Flow): Flow;
  export function facet(facet: Facet): Facet;
  export function evidence(evidence: Evidence): Evidence;
  export function operator(operator: Operator): Operator;
  export function transition(transition: Transition): Transition;
  export function foregroundWork(work: Work): Work;
  export function entry(entry: Entry): Entry;
  export function marked(id: string, predicate: Predicate): Target;
  export function always(): Predicate;
  /** The facet is set, and `values` is empty or has its value. */
  export function fact(facet: string, values?: readonly (string | boolean)[]): Predicate;
  export function all(first: Predicate, ...more: Predicate[]): Predicate;
  export function any(first: Predicate, ...more: Predicate[]): Predicate;
  export function not(predicate: Predicate): Predicate;
}

declare module "@lexops/release" {
  import type { Delegation, Predicate, Requires, Transition } from "@lexops/flow";

  /** A flow has those for a release of files, which are the first four, or those for an index. */
  export type TrustedOperator =
    | "files.publish"
    | "files.stage"
    | "staged.publish"
    | "staged.cleanup"
    | "ticket.admit"
    | "index.stage"
    | "release.publish"
    | "release.request"
    | "pointer.swap"
    | "staging.cleanup";

  export interface TrustedTransition {
    readonly id: TrustedOperator;
    readonly priority: number;
    /** It must hold as well as the operator's own precondition. */
    readonly guard?: Predicate;
    readonly requires?: Requires;
    /** `files.publish`, `files.stage` and `index.stage` need work with a required JSON output named `build`. */
    readonly work?: string | null;
    readonly description?: string;
  }

  export function trustedTransition(transition: TrustedTransition): Transition;
  /** Lets one approval cover each step of the run that does not require a person by itself. */
  export function trustedDelegation(authority: "autonomy"): Delegation;
}
