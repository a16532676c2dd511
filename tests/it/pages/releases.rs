//! `docs/guides/models.md` and `docs/guides/datasets.md`, each with its three machines.

use lexops_peers::{Entra, GitHub, Storage, github::Quirks};
use serde_json::json;

use super::{ACTION, blocks, checker, follow, machine};
use crate::support::{Cloud, Runner, Sandbox, shared, text};

const FILE: &str = "publish-staged.yml";

/// Puts cosign and `model_signing` on the path. Whatever they might ask of the internet goes to the fake.
fn with_other_tools(reader: &mut Sandbox, github: &GitHub) -> Option<()> {
    let (cosign, model_signing) =
        (checker("cosign")?, shared::installed("python/bin/model_signing")?);
    let path = reader.env.iter().find(|(name, _)| name == "PATH")?.1.clone();
    reader.set(
        "PATH",
        format!("{path}:{}:{}", cosign.parent()?.display(), model_signing.parent()?.display()),
    );
    reader.set("HTTPS_PROXY", github.api.url());
    Some(())
}

#[test]
fn a_model_goes_from_a_training_machine_to_a_consumer() {
    let Some(Cloud { github, entra, storage, .. }) = &Cloud::start(Quirks::default()) else {
        return;
    };
    let [set_up, commit, stage, consume, others, _] = blocks("docs/guides/models.md", "sh");
    let [settings] = blocks("docs/guides/models.md", "toml");

    let mut maintainer = machine(github);
    maintainer.set("REPO", "me/model");
    maintainer.set("ACTION", ACTION);
    maintainer
        .sh("git init -q; git init -q --bare ../origin.git; git remote add origin ../origin.git");
    follow(&maintainer, &set_up);
    let mut config: toml::Table = maintainer.text("lexops.toml").parse().unwrap();
    for (name, table) in settings.parse::<toml::Table>().unwrap() {
        let section = config.entry(name).or_insert(toml::Table::new().into());
        section.as_table_mut().unwrap().extend(table.as_table().unwrap().clone());
    }
    maintainer.write("lexops.toml", config.to_string());
    for (key, value) in [
        ("network.ca_file", json!(lexops_peers::ca_file())),
        ("blobs.account", json!(Storage::ACCOUNT)),
        ("blobs.container", json!(Storage::CONTAINER)),
        ("blobs.url", json!(format!("{}/{{account}}", storage.server.url()))),
        ("azure.authority", json!(entra.server.url())),
    ] {
        maintainer.configure(key, &value.to_string());
    }
    maintainer.write("smoke.py", "import pathlib, sys\nprint('loaded', (pathlib.Path(sys.argv[1]) / '1_Pooling/config.json').read_text())\n");
    follow(&maintainer, &commit);
    let origin = maintainer.path("../origin.git");
    let inputs = ["tag", "pin", "channel", "model"].map(str::to_owned).into();
    github.state().repository("me/model").workflows.insert(FILE.into(), inputs);

    let mut trainer = machine(github);
    let built = trainer.sh(&format!("git clone -q {} .; git rev-parse HEAD", origin.display()));
    trainer.write("out/model/model.safetensors", "weights");
    trainer.write("out/model/1_Pooling/config.json", "{}");
    trainer.set("GH_TOKEN", GitHub::WRITER_TOKEN);
    trainer.set("LEXOPS_SAS_URL", format!("{}?{}", storage.url(), storage.sas("rwl")));
    follow(&trainer, &stage).says("/me/model/actions/runs/1");
    follow(&trainer, &stage).says("already; --again starts another run");
    maintainer.sh("git commit -q --allow-empty -m later; git push -q origin HEAD");

    let [run] = &github.state().repository("me/model").runs.clone()[..] else {
        panic!("not one run")
    };
    let runner = Runner {
        own: Vec::new(),
        github,
        entra: Some(entra),
        repository: "me/model",
        origin,
        environment: "release",
        secrets: json!({ "LEXOPS_SIGNING_KEY": maintainer.text(".lexops/keys/release.pem") }),
        vars: json!({ "AZURE_CLIENT_ID": Entra::CLIENT, "AZURE_TENANT_ID": Entra::TENANT }),
    };
    let git_ref = format!("refs/heads/{}", run.branch);
    for name in ["tag", "pin", "channel"] {
        let mut hostile = run.inputs.clone();
        hostile[name] = format!("\"; touch {}; \"", maintainer.path("ran").display()).into();
        let log = runner.run(FILE, &git_ref, &hostile).unwrap_err();
        assert!(log.contains("touch") && !maintainer.path("ran").exists(), "{name}: {log}");
    }
    assert!(runner.run(FILE, &git_ref, &run.inputs).unwrap().contains("loaded {}"));
    assert_eq!(storage.names("staging/"), [""; 0]);
    runner.run(FILE, &git_ref, &run.inputs).unwrap();

    let mut consumer = machine(github);
    consumer.set("REPO", "me/model");
    consumer.write("trust-roots.json", maintainer.read("trust-roots.json"));
    follow(&consumer, &consume).says("Verified v1.0.0").says("whether it was withdrawn");
    assert_eq!(text(&consumer.ok("verify model --trust-roots trust-roots.json")["commit"]), built);
    if with_other_tools(&mut consumer, github).is_some() {
        follow(&consumer, &others).says("Verification succeeded").says("Verified OK");
    }
}

#[test]
fn a_model_is_published_from_the_machine_that_has_the_key() {
    let [_, _, _, _, _, publish] = blocks("docs/guides/models.md", "sh");
    let maintainer = machine(&GitHub::start(Quirks::default()));
    maintainer.write("out/model/model.safetensors", "weights");
    follow(&maintainer, &format!("lexops init\n{publish}lexops fetch --out ../model"));
    assert!(maintainer.path("../model/model.sig").exists());
}

#[test]
fn a_dataset_is_converted_checked_signed_and_followed() {
    let github = GitHub::start(Quirks::default());
    let [convert, publish, consume] = blocks("docs/guides/datasets.md", "sh");
    let [check] = blocks("docs/guides/datasets.md", "toml");
    let maintainer = machine(&github);
    maintainer.write("events.jsonl", "{\"id\": 1, \"tags\": [\"a\"]}\n{\"id\": 2}\n");
    maintainer.write("README.md", "Events, under CC0.");
    follow(&maintainer, &convert);
    maintainer.write("lexops.toml", maintainer.text("lexops.toml") + "\n" + &check);

    maintainer.sh("cp dist/jsonl/events.jsonl ..; echo '{\"id\": 3}' >>dist/jsonl/events.jsonl");
    maintainer.fails("publish files dist --tag 2026.01", 1, "HOOK_FAILED");
    maintainer.sh("cp ../events.jsonl dist/jsonl");
    follow(&maintainer, &publish).says("the check `rows` passed");

    let mut consumer = machine(&github);
    let site = lexops_peers::Server::of_folder(maintainer.path("site"));
    consumer.set("URL", site.url());
    consumer.write("trust-roots.json", maintainer.read("trust-roots.json"));
    follow(&consumer, &consume).says("Verified 2026.01");
    assert_eq!(
        consumer.read("events/parquet/events.parquet"),
        maintainer.read("dist/parquet/events.parquet")
    );
    assert!(!consumer.path("events/jsonl").exists());
}
