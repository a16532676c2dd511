//! Publishing and fetching one huge file and very many small ones, on the embedded back ends, and
//! signing them beside `model_signing`. It needs the peers that `scripts/test` installs.

mod support;

use std::{io::Write, path::Path, process::Command};

use support::{ROUNDS, Sample, lexops, openssl, report, summarize, time};

const PUBLISH: &str = "publish files dist --tag v1 --model";

fn main() {
    let [few, many] = [10_000, 100_000].map(small_files);
    for (work, few, many) in [("publish", few[0], many[0]), ("fetch", few[1], many[1])] {
        println!(
            "ten times the files take {:.1} times as long to {work}",
            many.seconds / few.seconds
        );
    }
    shards("a model of one 90 MB file", 1, 90_000_000);
    shards("a model of four 500 MB files", 4, 500_000_000);
    huge_file();
}

/// Each has 1 kB, and each folder a hundred of them.
fn small_files(count: usize) -> [Sample; 2] {
    let folder = support::folder();
    for number in 0..count {
        let path =
            folder.path().join(format!("dist/part-{:04}/sample-{number:06}.txt", number / 100));
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, format!("{number:01000}")).unwrap();
    }
    beside_model_signing(&format!("{count} files"), folder.path())
}

fn shards(name: &str, count: usize, size: u64) {
    let folder = support::folder();
    (0..count).for_each(|number| {
        write_large(&folder.path().join(format!("dist/model-{number}.safetensors")), size)
    });
    beside_model_signing(name, folder.path());
}

/// Gives the publication and the fetch.
fn beside_model_signing(name: &str, folder: &Path) -> [Sample; 2] {
    let program =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers/python/bin/model_signing");
    let [mut peer, mut hashed, mut published, mut fetched] = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        start_anew(folder);
        let mut sign = Command::new(&program);
        sign.current_dir(folder).args(
            "sign key --private_key .lexops/keys/release.pem --signature peer.sig dist".split(' '),
        );
        peer.push(time(sign));
        hashed.push(time(lexops(folder, &format!("{PUBLISH} --dry-run"))));
        published.push(time(lexops(folder, PUBLISH)));
        fetched.push(time(lexops(folder, "fetch v1 --out fetched")));
    }
    report(&format!("{name}: all that precedes the signatures"), &hashed, &peer, Some(0.5));
    report(&format!("{name}: the whole publication"), &published, &peer, None);
    report(&format!("{name}: fetch"), &fetched, &peer, None);
    [summarize(&published), summarize(&fetched)]
}

/// Its three copies are too large for most machines' memory, so they lie on the disk.
fn huge_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_large(&folder.join("dist/huge.bin"), 5_000_000_000);
    let [mut peer, mut published, mut fetched] = [const { Vec::new() }; 3];
    for _ in 0..3 {
        start_anew(folder);
        peer.push(time(openssl(folder, &["dist/huge.bin"])));
        published.push(time(lexops(folder, PUBLISH)));
        fetched.push(time(lexops(folder, "fetch v1 --out fetched")));
    }
    report("a file of 5 GB: publish", &published, &peer, None);
    report("a file of 5 GB: fetch", &fetched, &peer, None);
}

fn start_anew(folder: &Path) {
    for name in [".lexops", "fetched", "lexops.toml", "trust-roots.json"] {
        let _ = std::fs::remove_dir_all(folder.join(name))
            .or_else(|_| std::fs::remove_file(folder.join(name)));
    }
    time(lexops(folder, "init"));
}

fn write_large(path: &Path, size: u64) {
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    let (mut file, mut block) = (fs_err::File::create(path).unwrap(), vec![0; 1_000_000]);
    for _ in 0..size / block.len() as u64 {
        fastrand::fill(&mut block);
        file.write_all(&block).unwrap();
    }
    file.sync_all().unwrap();
}
