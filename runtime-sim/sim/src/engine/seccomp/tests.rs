//! Runs closures in a forked child, inside the private view of the files and outside it. The kernel is the oracle.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use tempfile::TempDir;

use crate::private_files::{Change, FileChanges, PrivateFiles};

/// A small tree of real files for a program to work in.
struct Playground {
    _holder: TempDir,
    root: PathBuf,
}

impl Playground {
    fn new() -> Self {
        let holder = TempDir::new().unwrap();
        let root = holder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        for file in ["c", "a/c", "a/b/c"] {
            fs::write(root.join(file), format!("real {file}")).unwrap();
        }
        symlink("a/b", root.join("b")).unwrap();
        symlink("../c", root.join("a/a")).unwrap();
        fs::hard_link(root.join("c"), root.join("d")).unwrap();
        Self { _holder: holder, root }
    }

    /// Runs `program` in a child that works in the playground, and gives what it returns.
    fn run(&self, view: Option<PrivateFiles>, program: impl FnOnce() -> String) -> (String, FileChanges) {
        let mut result = tempfile::tempfile().unwrap();
        // SAFETY: glibc keeps the allocator usable in the child, which leaves through `_exit`.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                std::env::set_current_dir(&self.root).unwrap();
                view.map(PrivateFiles::enter).transpose().unwrap();
                program()
            }));
            let text =
                outcome.unwrap_or_else(|panic| format!("panicked: {:?}", panic.downcast_ref::<String>()));
            let failed = result.write_all(text.as_bytes()).is_err();
            // SAFETY: ends the child without running the test harness's clean-up.
            unsafe { libc::_exit(failed.into()) }
        }
        let server = view.map(|view| view.serve(pid).unwrap());
        rustix::process::waitpid(rustix::process::Pid::from_raw(pid), rustix::process::WaitOptions::empty())
            .unwrap();
        let changes = server.map(|server| server.finish().unwrap()).unwrap_or_default();
        result.rewind().unwrap();
        (std::io::read_to_string(result).unwrap(), changes)
    }

    /// Runs `program` in the view and checks that the real files stay as they were. Gives its result,
    /// its changes, and the tree that they describe.
    fn run_privately(&self, program: impl FnOnce() -> String) -> (String, FileChanges, State) {
        let store = TempDir::new().unwrap();
        let stamps = || self.state().into_keys().map(|path| stamp(&self.root.join(path))).collect::<Vec<_>>();
        let before = (self.state(), stamps());
        let (result, changes) = self.run(Some(PrivateFiles::new(store.path()).unwrap()), program);
        assert_eq!((self.state(), stamps()), before, "the real files changed");
        let mut state = before.0;
        for (path, change) in &changes.paths {
            let path = path.strip_prefix(&self.root).unwrap();
            if !matches!(change, Change::Folder { .. }) {
                state.retain(|below, _| !below.starts_with(path));
            }
            state.extend(summary(change).map(|summary| (path.to_owned(), summary)));
        }
        (result, changes, state)
    }

    fn state(&self) -> State {
        let mut state = State::new();
        let mut pending = vec![self.root.clone()];
        while let Some(path) = pending.pop() {
            let metadata = fs::symlink_metadata(&path).unwrap();
            let mode = metadata.mode() & 0o7777;
            let change = if metadata.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
                Change::Folder { mode }
            } else if let Ok(target) = fs::read_link(&path) {
                Change::Link { target }
            } else {
                Change::File { contents: path.clone(), mode }
            };
            state.insert(path.strip_prefix(&self.root).unwrap().into(), summary(&change).unwrap());
        }
        state
    }
}

type State = BTreeMap<PathBuf, String>;

fn summary(change: &Change) -> Option<String> {
    match change {
        Change::Deleted => None,
        Change::File { contents, mode } => {
            Some(format!("{mode:o} {:?}", fs::read_to_string(contents).unwrap()))
        }
        other => Some(format!("{other:?}")),
    }
}

fn stamp(path: &Path) -> (i64, i64, u64) {
    let metadata = fs::symlink_metadata(path).unwrap();
    (metadata.ctime(), metadata.ctime_nsec(), metadata.ino())
}

/// Checks that `program` gives the same result and leaves the same files in the view as in reality.
fn check(program: impl Fn() -> String) -> String {
    let playground = Playground::new();
    let (private_result, _, private_state) = playground.run_privately(&program);
    let (real_result, _) = playground.run(None, &program);
    assert!(!real_result.starts_with("panicked"), "{real_result}");
    for (private, real) in private_result.lines().zip(real_result.lines()) {
        assert_eq!(private, real);
    }
    assert_eq!(private_state, playground.state());
    real_result
}

/// A relative path of up to three names. None is `..`, so nothing leaves the playground.
fn random_path(random: &mut fastrand::Rng) -> String {
    let names: Vec<_> = (0..[1, 1, 1, 2, 2, 3][random.usize(..6)])
        .map(|_| ["a", "a", "a", "b", "b", "c", "c", "d", "e", "e", "."][random.usize(..11)])
        .collect();
    names.join("/") + if random.u8(..12) == 0 { "/" } else { "" }
}

fn random_call(random: &mut fastrand::Rng, open: &mut Vec<OwnedFd>) -> String {
    use rustix::fs as sys;
    let (path, other) = (random_path(random), random_path(random));
    let held = random.choice(open.iter()).map(|file| file.try_clone().unwrap());
    let from = held.as_ref().filter(|_| random.u8(..4) == 0).map_or(CWD, std::os::fd::AsFd::as_fd);
    let mode = Mode::from_raw_mode([0o700, 0o755, 0o777][random.usize(..3)]);
    let follow = if random.bool() { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
    let show = |status: sys::Stat| match FileType::from_raw_mode(status.st_mode) {
        FileType::Directory => format!("{:o}", status.st_mode),
        _ => format!("{:o}, {} bytes, {} links", status.st_mode, status.st_size, status.st_nlink),
    };
    let done = |()| String::new();
    let (call, result) = match (random.u8(..19), &held) {
        (0..=3, _) => {
            let mut flags = [OFlags::RDONLY, OFlags::WRONLY, OFlags::RDWR][random.usize(..3)];
            for (flag, odds) in [
                (OFlags::CREATE, 2),
                (OFlags::TRUNC, 4),
                (OFlags::APPEND, 4),
                (OFlags::EXCL, 6),
                (OFlags::NOFOLLOW, 6),
            ] {
                flags.set(flag, random.u8(..odds) == 0);
            }
            // Which error a final slash gives here depends on the kernel.
            let path = if flags.contains(OFlags::CREATE) { path.trim_end_matches('/') } else { &path };
            (
                format!("open {flags:?}"),
                sys::openat(from, path, flags, mode).map(|file| open.push(file)).map(done),
            )
        }
        (4, Some(file)) => {
            ("write".into(), rustix::io::write(file, other.as_bytes()).map(|count| count.to_string()))
        }
        (5, Some(file)) => {
            let mut bytes = [0; 4];
            ("read".into(), rustix::io::read(file, &mut bytes).map(|count| format!("{:?}", &bytes[..count])))
        }
        (6, Some(file)) => {
            ("fchmod".into(), sys::fchmod(file, mode).and_then(|()| sys::fstat(file)).map(show))
        }
        (7, _) => ("mkdir".into(), sys::mkdirat(from, &path, mode).map(done)),
        (8, _) => ("unlink".into(), sys::unlinkat(from, &path, AtFlags::empty()).map(done)),
        (9, _) => ("rmdir".into(), sys::unlinkat(from, &path, AtFlags::REMOVEDIR).map(done)),
        (10 | 11, _) => ("rename".into(), sys::renameat(from, &path, CWD, &other).map(done)),
        (12, _) => {
            let (path, other) = (path.trim_end_matches('/'), other.trim_end_matches('/'));
            ("exchange".into(), sys::renameat_with(from, path, CWD, other, RenameFlags::EXCHANGE).map(done))
        }
        (13, _) => ("link".into(), sys::linkat(from, &path, CWD, &other, AtFlags::empty()).map(done)),
        (14, _) => ("symlink".into(), sys::symlinkat(&other, from, &path).map(done)),
        (15, _) => ("readlink".into(), sys::readlinkat(from, &path, []).map(|target| format!("{target:?}"))),
        (16, _) => ("chmod".into(), sys::chmodat(from, &path, mode, AtFlags::empty()).map(done)),
        (17, _) => ("list".into(), Ok(format!("{:?}", list(&path).map_err(|error| error.kind())))),
        _ => (format!("stat {follow:?}"), sys::statat(from, &path, follow).map(show)),
    };
    format!("{call} {path} ({other}): {result:?}\n")
}

fn list(folder: &str) -> std::io::Result<Vec<(std::ffi::OsString, bool)>> {
    let entries =
        fs::read_dir(folder)?.map(|entry| entry.and_then(|e| Ok((e.file_name(), e.file_type()?.is_dir()))));
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort();
    Ok(entries)
}

#[test]
fn random_calls_act_as_they_do_on_real_files() {
    for seed in 0..150 {
        check(|| {
            // A link that points upwards could be moved to where it leaves the playground.
            fs::remove_file("a/a").unwrap();
            // The view lists a hard link as changed only if the program has met it.
            fs::metadata("d").unwrap();
            let (mut random, mut open) = (fastrand::Rng::with_seed(seed), Vec::new());
            (0..120).map(|_| random_call(&mut random, &mut open)).collect()
        });
    }
}

#[test]
fn paths_go_through_links_dots_and_the_working_folder() {
    check(|| {
        let root = std::env::current_dir().unwrap();
        fs::metadata("d").unwrap();
        fs::write("a/a", "through a link").unwrap();
        fs::write(root.join("b/../absolute"), "beside a/b").unwrap();
        fs::create_dir_all("new/deep").unwrap();
        std::env::set_current_dir("new/deep").unwrap();
        fs::rename("../../new", "../../a/b/moved").unwrap();
        fs::write("here", "in a moved folder").unwrap();
        let seen =
            (fs::read_to_string(root.join("c")), fs::canonicalize("here"), fs::read_link("/proc/self/cwd"));
        format!("{seen:?} {:?}", rustix::fs::access("here", Access::EXEC_OK))
    });
}

#[test]
fn a_shared_mapping_writes_the_private_file() {
    check(|| {
        let file = File::options().read(true).write(true).open("a/c").unwrap();
        // SAFETY: maps the first byte of an open file that has one, and writes it.
        unsafe {
            let byte =
                libc::mmap(std::ptr::null_mut(), 1, libc::PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd(), 0);
            *byte.cast() = b'R';
            assert_eq!(libc::truncate(c"a/c".as_ptr(), 4), 0);
        }
        fs::read_to_string("a/c").unwrap()
    });
}

#[test]
fn nameless_files_work_and_leave_no_trace() {
    let (result, changes, _) = Playground::new().run_privately(|| {
        let mut file = tempfile::tempfile_in(".").unwrap();
        file.write_all(b"kept").unwrap();
        fs::read_to_string(format!("/dev/fd/{}", file.as_raw_fd())).unwrap()
    });
    assert_eq!((result.as_str(), changes.paths.len()), ("kept", 0));
}

#[test]
fn long_listings_survive_removal_rewinding_and_many_opens() {
    let result = check(|| {
        (0..1500).for_each(|number| fs::write(format!("a/b/a-rather-long-name-{number}"), "").unwrap());
        let mut held = rustix::fs::Dir::new(File::open("a/b").unwrap()).unwrap();
        let before = held.by_ref().count();
        (0..200).for_each(|_| drop(list("a")));
        fs::read_dir("a/b").unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
        held.rewind();
        format!("{before} {}", held.count())
    });
    assert_eq!(result, "1503 2");
}

#[test]
fn times_and_inodes_are_settable_and_repeat() {
    let playground = Playground::new();
    let program = || {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1234);
        File::open("c").unwrap().set_modified(time).unwrap();
        fs::write("new", "").unwrap();
        format!("{} {:?}", fs::metadata("c").unwrap().mtime(), stamp(Path::new("new")))
    };
    let first = playground.run_privately(program).0;
    assert!(first.starts_with("1234 "), "{first}");
    assert_eq!(first, playground.run_privately(program).0);
}

#[test]
fn devices_and_inherited_streams_pass_through() {
    let playground = Playground::new();
    let (mut output, input) = (tempfile::tempfile().unwrap(), File::open(playground.root.join("c")).unwrap());
    let (result, changes, _) = playground.run_privately(|| {
        fs::write("/dev/null", "gone").unwrap();
        for text in ["one ", "two"] {
            fs::write(format!("/dev/fd/{}", output.as_raw_fd()), text).unwrap();
        }
        input.set_permissions(fs::Permissions::from_mode(0o600)).unwrap();
        let input = format!("/dev/fd/{}", input.as_raw_fd());
        format!("{} {:?}", fs::read_to_string(&input).unwrap(), fs::write(&input, "").unwrap_err().kind())
    });
    let mut written = String::new();
    output.read_to_string(&mut written).unwrap();
    assert_eq!(
        (result.as_str(), written.as_str(), changes.paths.len()),
        ("real c PermissionDenied", "one two", 0)
    );
}

#[test]
fn calls_that_are_not_modelled_fail_and_are_named() {
    let (result, changes, _) = Playground::new().run_privately(|| {
        let results = [
            rustix::fs::mknodat(CWD, "pipe", FileType::Fifo, Mode::RWXU, 0),
            rustix::fs::setxattr("c", "user.kerf", b"1", rustix::fs::XattrFlags::empty()),
            std::os::unix::net::UnixListener::bind("socket").map(drop).map_err(super::errno),
        ];
        results.iter().all(|result| *result == Err(Errno::NOSYS)).to_string()
    });
    assert_eq!(result, "true");
    assert_eq!(Vec::from_iter(changes.refused_calls), ["bind", "mknodat", "setxattr"]);
}

#[test]
fn permissions_and_bad_arguments_give_the_kernels_errors() {
    check(|| {
        let set_mode = |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        set_mode("a/c", 0o444);
        set_mode("a/b", 0o500);
        let denied = (fs::write("a/c", ""), fs::write("a/b/new", ""), fs::remove_file("a/b/c"));
        set_mode("a/b", 0o700);
        // SAFETY: the kernel checks the address.
        let bad_address = unsafe { (libc::unlink(std::ptr::dangling()), std::io::Error::last_os_error()) };
        format!(
            "{denied:?} {bad_address:?} {:?} {:?}",
            fs::write("x".repeat(300), ""),
            fs::write("x/".repeat(3000), "")
        )
    });
}

#[test]
fn a_program_may_end_without_touching_a_file() {
    for _ in 0..20 {
        let (result, changes, _) = Playground::new().run_privately(|| "done".into());
        assert_eq!((result.as_str(), changes), ("done", FileChanges::default()));
    }
}
