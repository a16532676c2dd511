use serde_json::Value;

use super::*;

#[test]
fn every_vector_holds() {
    let Some(path) = lexops_peers::shared::data("effects/vectors.json") else { return };
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases =
        |name: &str| vectors[name].as_array().filter(|cases| !cases.is_empty()).unwrap().clone();
    for case in cases("identity") {
        let text = |member: &str| case[member].as_str().unwrap();
        let input = Canonical::of(&case["input"]).unwrap();
        let identity =
            Identity::derive(text("workflow_id"), text("effect_key"), text("adapter_id"), &input)
                .unwrap();
        assert_eq!(input.as_str(), text("canonical_input"));
        assert_eq!(identity.input_hash.to_string(), text("input_hash"));
        assert_eq!(identity.operation_id.to_string(), text("operation_id"));
    }
    for case in cases("canonical") {
        let canonical = Canonical::parse(case["text"].as_str().unwrap()).unwrap();
        assert_eq!(canonical.as_str(), case["canonical"], "{}", case["name"]);
        assert_eq!(canonical.digest().to_string(), case["sha256"]);
    }
    for case in cases("rejected") {
        assert!(Canonical::parse(case["text"].as_str().unwrap()).is_err(), "{}", case["name"]);
    }
}

#[test]
fn each_of_the_four_parts_alters_the_id_and_key_order_does_not() {
    let id = |w, k, a, input| {
        Identity::derive(w, k, a, &Canonical::parse(input).unwrap()).unwrap().operation_id
    };
    let base = id("w", "k", "a", r#"{"x":1,"y":2}"#);
    assert_eq!(base, id("w", "k", "a", r#"{ "y": 2, "x": 1 }"#));
    assert_ne!(base, id("W", "k", "a", r#"{"x":1,"y":2}"#));
    assert_ne!(base, id("w", "K", "a", r#"{"x":1,"y":2}"#));
    assert_ne!(base, id("w", "k", "A", r#"{"x":1,"y":2}"#));
    assert_ne!(base, id("w", "k", "a", r#"{"x":1,"y":3}"#));
}

#[test]
fn bad_ids_are_refused() {
    assert!(Identity::derive(&"a".repeat(256), "k", "a", &input()).is_ok());
    for bad in ["", "-a", "a b", "é", "a\n", &"a".repeat(257)] {
        for [w, k, a] in [[bad, "k", "a"], ["w", bad, "a"], ["w", "k", bad]] {
            assert_eq!(code(Identity::derive(w, k, a, &input())), "EFFECT_IDENTITY", "{bad:?}");
        }
    }
}

#[test]
fn a_key_that_serialization_repeats_is_refused() {
    #[derive(serde::Serialize)]
    struct Twice {
        a: u8,
        #[serde(flatten)]
        again: Value,
    }
    assert!(Canonical::of(&Twice { a: 1, again: serde_json::json!({ "a": 2 }) }).is_err());
}
