//! Creates and verifies a manifest of 1.26 GB, beside `openssl dgst -sha256`.

mod support;

use std::io::Read;

use support::{ROUNDS, lexops, openssl, report, time};

/// The sizes of Lex's two provisions files. Hashing takes the same time whatever the bytes are.
const FILES: [(&str, u64); 2] = [("eu.jsonl", 753_351_774), ("lu.jsonl", 509_192_264)];

const CREATE: &str = "artifact manifest --root . --file eu.jsonl --file lu.jsonl --manifest m.json --key-id release-1 \
                      --code-commit none --signature m.sig --keyfile .lexops/keys/release.pem";
const VERIFY: &str =
    "artifact verify --root . --manifest m.json --signature m.sig --trust-roots trust-roots.json";

fn main() {
    let folder = support::folder();
    let folder = folder.path();
    for (name, size) in FILES {
        std::io::copy(
            &mut std::io::repeat(b'x').take(size),
            &mut fs_err::File::create(folder.join(name)).unwrap(),
        )
        .unwrap();
    }
    time(lexops(folder, "init"));

    let (mut peer, mut create, mut verify) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        peer.push(time(openssl(folder, &FILES.map(|(name, _)| name))));
        create.push(time(lexops(folder, CREATE)));
        verify.push(time(lexops(folder, VERIFY)));
    }
    report("artifact manifest, 1.26 GB", &create, &peer, Some(0.7));
    report("artifact verify, 1.26 GB", &verify, &peer, Some(0.7));
}
