//! Key files with a passphrase.

use std::io::{Read, Write};

use crate::{channels::Followed, support::lexops};

const PASSPHRASE: &str = " correct hörse battery ";
const KEY: &str = ".lexops/keys/release.pem";

fn with_passphrase() -> Followed {
    let mut project = Followed::new(&[]);
    project.sh(&format!("cp {KEY} ../plain.pem"));
    project.set("LEXOPS_KEY_PASSPHRASE", PASSPHRASE);
    project
}

fn encrypt(project: &Followed, command: &str) {
    project.sh(&format!(
        "openssl {command} -in ../plain.pem -out {KEY} -passout env:LEXOPS_KEY_PASSPHRASE"
    ));
}

#[test]
fn what_openssl_encrypts_signs_and_what_lexops_encrypts_openssl_opens() {
    let mut project = with_passphrase();
    for (number, how) in [
        "pkey -aes256",
        "pkcs8 -topk8 -scrypt",
        "pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1",
        "pkcs8 -topk8",
    ]
    .iter()
    .enumerate()
    {
        encrypt(&project, how);
        project.publish(&format!("v{number}"));
    }
    project.sh(&format!("mkdir leaky; cp {KEY} leaky/copy"));
    project.fails("publish files leaky --tag v9", 1, "KEY_IN_RELEASE");

    // The next key gets a passphrase because this one has one.
    project.ok("key generate");
    project.fails("key rotate", 2, "KEY_UNUSABLE").says("has no passphrase");
    project.sh("rm .lexops/keys/release-2.pem");
    project.ok("key rotate");
    let new = ".lexops/keys/release-2.pem";
    assert!(project.text(new).starts_with("-----BEGIN ENCRYPTED PRIVATE KEY-----"));
    let public =
        project.sh(&format!("openssl pkey -in {new} -passin env:LEXOPS_KEY_PASSPHRASE -pubout"));
    assert_eq!(project.run("key show --pem").stdout.trim(), public);
    let text = project.text(new).replace('\n', " ");
    project.set("LEXOPS_SIGNING_KEY", text);
    project.sh(&format!("rm {new}"));
    project.publish("v10");
}

#[test]
fn a_wrong_or_missing_passphrase_is_named_and_nothing_is_claimed() {
    let mut project = with_passphrase();
    encrypt(&project, "ec -aes256");
    project.fails(&project.build("v1"), 2, "KEY_UNUSABLE").says("openssl pkcs8 -topk8");
    encrypt(&project, "pkcs8 -topk8");
    project.set("LEXOPS_KEY_PASSPHRASE", PASSPHRASE.trim());
    project.fails(&project.build("v1"), 2, "KEY_UNUSABLE").says("the passphrase is wrong");
    project.set("LEXOPS_KEY_PASSPHRASE", "");
    project.fails(&project.build("v1"), 2, "KEY_UNUSABLE").says("LEXOPS_KEY_PASSPHRASE is not set");
    project.fails("key generate --encrypt --out ../new.pem", 2, "KEY_UNUSABLE");
    assert!(!project.path("../new.pem").exists());
    assert_eq!(project.blob_names("publication-runs/"), [""; 0]);
}

#[test]
fn at_a_terminal_the_passphrase_is_asked_for_once_and_not_shown() {
    let mut project = with_passphrase();
    encrypt(&project, "pkcs8 -topk8");
    project.set("LEXOPS_KEY_PASSPHRASE", "");
    let line = format!("tty >../tty; exec {} {}", lexops(), project.build("v1"));
    let mut script = project.program("script");
    let mut child = script
        .args(["-qec", &line, "/dev/null"])
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    for (prompt, answer) in [("release.pem: ", "a slip"), ("wrong): ", PASSPHRASE)] {
        while !shown.ends_with(prompt.as_bytes()) {
            shown.push(0);
            child
                .stdout
                .as_mut()
                .unwrap()
                .read_exact(std::slice::from_mut(shown.last_mut().unwrap()))
                .unwrap();
        }
        crate::support::wait_until("the echo is off", || {
            project.sh("stty -F $(cat ../tty) -a").contains("-echo ")
        });
        child.stdin.as_mut().unwrap().write_all(format!("{answer}\n").as_bytes()).unwrap();
    }
    let _input = child.stdin.take();
    let rest = project.finish(child).exits(0).stdout;
    assert!(
        !rest.contains("horse") && !rest.contains("battery") && !rest.contains("Enter"),
        "{rest}"
    );
}
