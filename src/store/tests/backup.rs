//! Backups, and restoring them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::durability::{VERSION_1, VERSION_2, contents, database_in, store_of};
use super::{context, read, write};
use crate::Result;
use crate::store::{Effort, FILE_NAME, FORMAT_VERSION, Store};

/// A folder for stores and backups.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn folder(&self, name: &str) -> PathBuf {
        std::fs::create_dir(self.path(name)).unwrap();
        self.path(name)
    }

    fn back_up(&self, store: &Store, name: &str) -> Result<PathBuf> {
        store.back_up(&self.path(name), false, &context()).map(|_| self.path(name))
    }

    fn restore(&self, file: &Path, name: &str) -> Result<Store> {
        let store = Store::open(self.path(name));
        store.restore(file, &context()).map(|_| store)
    }
}

fn names(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn backups_and_plain_copies_of_old_stores_restore_whole() {
    for fixture in [VERSION_1, VERSION_2] {
        let scratch = Scratch::new();
        let original = store_of(fixture, &scratch.folder("original"));
        let (expected, copy) = (contents(&original).unwrap(), scratch.folder("copies").join("a copy?.db"));
        std::fs::write(&copy, fixture).unwrap();
        for (file, name) in [(scratch.back_up(&original, "backup").unwrap(), "first"), (copy, "second")] {
            let restored = scratch.restore(&file, name).unwrap();
            assert_eq!(contents(&restored).unwrap(), expected);
            restored.compact(Effort::Full, &context()).unwrap();
            assert_eq!(contents(&restored).unwrap(), expected);
            write(&restored, "new", "m x=1 1");
            assert!(names(&scratch.path(name)).contains(&"store.db-wal".into()));
        }
        assert_eq!(names(&scratch.path("copies")), ["a copy?.db"]);
    }
}

#[test]
fn a_plain_copy_restores_with_its_log() {
    let scratch = Scratch::new();
    let original = Store::open(scratch.path("original"));
    write(&original, "b", "m x=1 1");
    for name in [FILE_NAME, "store.db-wal"] {
        std::fs::copy(scratch.path("original").join(name), scratch.path(name)).unwrap();
    }
    assert_eq!(read(&scratch.restore(&scratch.path(FILE_NAME), "restored").unwrap(), "b"), read(&original, "b"));
}

#[test]
fn a_backup_holds_one_state_while_writes_and_compactions_go_on() {
    let (scratch, stop) = (Scratch::new(), AtomicBool::new(false));
    let store = Store::open(scratch.path("original"));
    let write_both = |time: usize| {
        let point = || super::batch(&format!("m x=1 {time}"));
        store.transact(|it| ["a", "b"].iter().try_for_each(|name| it.write(name, point(), <_>::default()).map(drop)))
    };
    write_both(0).unwrap();
    let backups: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for time in (1..).take_while(|_| !stop.load(Relaxed)) {
                write_both(time).unwrap();
                store.compact(Effort::Busy, &context()).unwrap();
            }
        });
        let backups = (0..8).map(|round| scratch.back_up(&store, &format!("{round}.backup"))).collect();
        stop.store(true, Relaxed);
        backups
    });
    for (round, backup) in backups.into_iter().enumerate() {
        let restored = scratch.restore(&backup.unwrap(), &round.to_string()).unwrap();
        assert_eq!(read(&restored, "a"), read(&restored, "b"));
    }
}

#[test]
fn a_backup_that_is_cut_changed_or_extended_is_refused() {
    let scratch = Scratch::new();
    let store = Store::open(scratch.path("original"));
    write(&store, "b", "m x=1 1");
    std::fs::write(scratch.path("original/token"), "secret").unwrap();
    let sound = std::fs::read(scratch.back_up(&store, "backup").unwrap()).unwrap();
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    let changed = (0..sound.len()).map(|at| [&sound[..at], &[sound[at] ^ (1 << (at % 8))], &sound[at + 1..]].concat());
    for bytes in cut.chain(changed).chain([[&sound[..], &[0]].concat()]) {
        std::fs::write(scratch.path("bad"), bytes).unwrap();
        assert!(scratch.restore(&scratch.path("bad"), "restored").is_err());
        assert_eq!(names(&scratch.path("restored")), [""; 0]);
    }
}

#[test]
fn damage_in_a_store_or_its_copy_is_refused() {
    let scratch = Scratch::new();
    let damages = [
        "UPDATE items SET bytes = substr(bytes, 2) WHERE kind = 5",
        "UPDATE items SET number = number + 1000 WHERE kind = 2",
        "UPDATE records SET value = substr(value, 2)",
        "UPDATE buckets SET state = substr(state, 2)",
    ];
    for (round, damage) in damages.into_iter().enumerate() {
        let directory = scratch.folder(&round.to_string());
        let store = store_of(VERSION_1, &directory);
        assert!(database_in(&directory).execute(damage, ()).unwrap() > 0);
        let error = scratch.restore(&directory.join(FILE_NAME), "restored").err().unwrap();
        assert!(error.message.starts_with("the backup is damaged"), "{error}");
        let error = scratch.back_up(&store, "backup").unwrap_err();
        assert!(error.message.starts_with("the store is damaged"), "{error}");
    }
    for missing in [1, 8192, VERSION_2.len() / 2] {
        std::fs::write(scratch.path("cut"), &VERSION_2[..VERSION_2.len() - missing]).unwrap();
        let error = scratch.restore(&scratch.path("cut"), "restored").err().unwrap();
        assert!(error.message.starts_with("the backup is damaged"), "{error}");
    }
    let newer = [&VERSION_1[..60], &(FORMAT_VERSION + 1).to_be_bytes(), &VERSION_1[64..]].concat();
    std::fs::write(scratch.path("newer"), newer).unwrap();
    assert!(scratch.restore(&scratch.path("newer"), "restored").err().unwrap().message.contains("format version"));
    assert_eq!(names(scratch.0.path()), ["0", "1", "2", "3", "cut", "newer", "restored"]);
}

#[test]
fn no_file_is_replaced_by_surprise() {
    let scratch = Scratch::new();
    let store = Store::open(scratch.path("original"));
    assert!(scratch.back_up(&store, "backup").unwrap_err().message.starts_with("there is no store"));
    write(&store, "b", "m x=1 1");
    std::fs::write(scratch.path("original/token"), "secret").unwrap();
    let backup = scratch.back_up(&store, "backup").unwrap();
    assert_eq!(scratch.back_up(&store, "backup").unwrap_err().message, "it exists");
    store.back_up(&backup, true, &context()).unwrap();
    let error = store.back_up(&scratch.path("original/token"), true, &context()).err().unwrap();
    assert_eq!(error.message, "it exists, and is not a backup");

    assert!(scratch.restore(&backup, "original").err().unwrap().message.ends_with("already has a store"));
    for (name, complaint) in [("notes.txt", "it has notes.txt"), ("token", "holds another token than the backup")] {
        std::fs::write(scratch.folder(name).join(name), "precious").unwrap();
        assert!(scratch.restore(&backup, name).err().unwrap().message.ends_with(complaint));
        assert_eq!(names(&scratch.path(name)), [name]);
        assert_eq!(std::fs::read(scratch.path(name).join(name)).unwrap(), b"precious");
    }
}

#[test]
fn the_log_of_a_removed_store_is_never_applied_to_the_next() {
    let scratch = Scratch::new();
    let (old, new) = (Store::open(scratch.path("old")), Store::open(scratch.path("new")));
    write(&old, "stale", "m x=1 1");
    write(&new, "b", "m x=2 2");
    for name in ["restored", "created"] {
        std::fs::copy(scratch.path("old/store.db-wal"), scratch.folder(name).join("store.db-wal")).unwrap();
    }
    let restored = scratch.restore(&scratch.back_up(&new, "backup").unwrap(), "restored").unwrap();
    let created = Store::open(scratch.path("created"));
    for error in [created.snapshot().err(), created.begin().err()] {
        assert!(error.unwrap().message.ends_with("store.db is missing, but its log store.db-wal is there"));
    }
    std::fs::remove_file(scratch.path("created/store.db-wal")).unwrap();
    write(&created, "b", "m x=2 2");
    for store in [restored, created] {
        assert_eq!(contents(&store).unwrap(), contents(&new).unwrap());
    }
}

#[cfg(unix)]
#[test]
fn tokens_come_along_and_everything_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    let store = Store::open(scratch.path("original"));
    write(&store, "b", "m x=1 1");
    for name in ["token", "read-token"] {
        std::fs::write(scratch.path("original").join(name), name).unwrap();
    }
    scratch.restore(&scratch.back_up(&store, "backup").unwrap(), "restored").unwrap();
    for name in ["token", "read-token"] {
        assert_eq!(std::fs::read_to_string(scratch.path("restored").join(name)).unwrap(), name);
    }
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["backup", "restored/store.db", "restored/token", "restored"].map(mode), [0o600, 0o600, 0o600, 0o700]);
}

#[test]
fn a_backup_lists_every_table() {
    let store = Store::temporary().unwrap();
    write(&store, "b", "m x=1 1");
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1";
    let tables: Vec<String> = store.snapshot().unwrap().rows(sql, (), |row| row.get(0)).unwrap();
    assert_eq!(tables, ["buckets", "clock", "items", "records"]);
}
