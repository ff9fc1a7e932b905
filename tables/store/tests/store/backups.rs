use std::io::{self, Write};

use fastrand::Rng;
use store::*;
use tempfile::TempDir;

use crate::rig::*;

/// Makes transfers and compacts whenever the backup writes to it.
struct Busy<'a>(&'a Rig, Vec<u8>);

impl Write for Busy<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (rig, mut random) = (self.0, Rng::with_seed(self.1.len() as u64));
        transfer(&rig.store, &rig.table("bank"), &mut random, "late").unwrap();
        if self.1.is_empty() {
            rig.store.compact().unwrap();
        }
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_backup_under_writes_restores_the_moment_it_began() {
    let (rig, mut random) = (Rig::new(), Rng::with_seed(1));
    let bank = rig.define("bank", BANK);
    (0..100).for_each(|it| _ = transfer(&rig.store, &bank, &mut random, &it.to_string()).unwrap());
    rig.define("big", "expires=at");
    (0..3).for_each(|it| {
        _ = rig.put("big", &it.to_string(), [b"at=5 ", &*noise(it, 600_000)].concat())
    });
    let before = rig.store.snapshot();
    let mut out = Busy(&rig, Vec::new());
    let entries = rig.store.backup(&mut out).unwrap();

    let folder = TempDir::new().unwrap();
    assert_eq!(restore(&out.1[..], folder.path()).unwrap(), entries);
    let copy = Rig::open(folder, ManualClock::new(START), options());
    assert_eq!(rows(&copy.store.snapshot(), &copy.table("bank")), rows(&before, &bank));
    assert_whole(&copy.store, &copy.table("bank"));
    assert_eq!(
        copy.catalog.feed("ledger").unwrap().read(Position::default()).unwrap().count(),
        300
    );
    assert!(copy.put("bank", "0", "changed").seq() > before.seq());
    assert_eq!(copy.keys("big").len(), 3);
    copy.pass(5);
    let copy = copy.reopen();
    assert!(copy.keys("big").is_empty());
    assert_eq!(rows(&copy.store.snapshot(), &copy.table("bank"))["0"], "changed");
}

#[test]
fn a_damaged_backup_is_noticed_and_its_restore_is_not_served() {
    let rig = Rig::new();
    rig.define("t", "index=tag");
    rig.put("t", "k", "tag=a");
    let mut backup = Vec::new();
    rig.store.backup(&mut backup).unwrap();
    for place in 0..backup.len() {
        let mut damaged = backup.clone();
        damaged[place] ^= 1;
        assert!(verify_backup(&damaged[..]).is_err() && verify_backup(&backup[..place]).is_err());
    }
    let folder = TempDir::new().unwrap();
    assert!(matches!(
        restore(&backup[..backup.len() - 1], folder.path()),
        Err(Error::BadBackup(_))
    ));
    assert!(matches!(Store::open(folder.path(), options()), Err(Error::Unsuitable { .. })));
    restore(&backup[..], folder.path()).unwrap();
    assert!(matches!(restore(&backup[..], folder.path()), Err(Error::Unsuitable { .. })));
    assert_eq!(Rig::open(folder, ManualClock::new(START), options()).keys("t"), ["k"]);
}
