use std::fs;

use store::*;

use crate::rig::*;

#[test]
fn a_folder_in_use_is_refused() {
    let rig = Rig::new();
    let spill = rig.store.scratch_dir().join("spill");
    fs::write(&spill, "").unwrap();
    assert!(matches!(Store::open(rig.path(), options()), Err(Error::InUse(_))));
    assert!(spill.exists());
    let _reopened = rig.reopen();
    assert!(!spill.exists());
}

#[test]
fn a_later_format_is_refused() {
    let folder = Rig::new().close();
    fs::write(folder.path().join("FORMAT"), format!("larder tables {}\n", FORMAT_VERSION + 1))
        .unwrap();
    assert!(matches!(Store::open(folder.path(), options()), Err(Error::LaterFormat { .. })));
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let folder = Rig::new().close();
    fs::remove_file(folder.path().join("FORMAT")).unwrap();
    assert!(matches!(Store::open(folder.path(), options()), Err(Error::Unsuitable { .. })));
    assert!(folder.path().join("engine/version").exists());
}
