//! `publish index` on the embedded back ends, beside one `openssl dgst -sha256` of the same bytes.

mod support;

use support::{ROUNDS, lexops, openssl, report, time};

const FILES: [&str; 2] = ["build/index-alpha.db", "build/index-alpha.vectors"];

fn main() {
    // The second size shows that memory does not grow with the index.
    for (mib, target) in [(675, Some(5.0)), (1900, None)] {
        let folder = support::folder();
        let folder = folder.path();
        time(lexops(folder, &format!("init --example . --index-mib {mib}")));
        fs_err::remove_file(folder.join("build/index-beta.db")).unwrap();
        let bytes: u64 = FILES.iter().map(|file| folder.join(file).metadata().unwrap().len()).sum();

        let (mut peer, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            time(lexops(
                folder,
                &format!("stage upload --publisher alpha --db {} --vectors {}", FILES[0], FILES[1]),
            ));
            peer.push(time(openssl(folder, &FILES)));
            ours.push(time(lexops(folder, "publish index --publisher alpha")));
            fs_err::remove_dir_all(folder.join(".lexops/store")).unwrap();
            fs_err::remove_dir_all(folder.join(".lexops/state")).unwrap();
            // That key would have the next round refused, for lack of the store that it names.
            let config = fs_err::read_to_string(folder.join("lexops.toml")).unwrap();
            let kept = config.split_inclusive('\n').filter(|line| !line.starts_with("store_id"));
            fs_err::write(folder.join("lexops.toml"), String::from_iter(kept)).unwrap();
        }
        report(&format!("publish index, {} MB", bytes / 1_000_000), &ours, &peer, target);
    }
}
