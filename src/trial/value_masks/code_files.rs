//! Reads a server's own code, and nothing that holds its data. The bounds are on counts and not on time, so that the
//! same code is read as far each time.

use crate::git::{has_ending, is_named};
use crate::input::{first_bytes, read_file};
use crate::word_list::is_among;
use flate2::bufread::DeflateDecoder;
use heck::ToSnakeCase as _;
use indexmap::IndexSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const MOST_ENTRIES: usize = 20_000;
const MOST_SOURCE_BYTES: usize = 32 << 20;
const LARGEST_SOURCE: u64 = 8 << 20;
const LARGEST_PROGRAM: u64 = 256 << 20;
const SCRIPT_ENDINGS: &str = "py js mjs cjs ts mts cts jsx tsx rb ru php pl pm lua ex exs erl clj groovy";
const COMPILED_ENDINGS: &str = "go rs java kt scala cs fs c cc cpp h hpp swift zig dart hs";
const OTHERS_FOLDERS: &str = "node_modules vendor site-packages dist-packages __pycache__ target static public";
/// A file or a folder with one of these in its name spells out values.
const DATA_WORDS: &str = "test tests testdata conftest spec specs e2e seed seeds seeder seeders fixture fixtures factory \
                          factories mock mocks migration migrations migrate docs examples";

/// Where the names of a server's routes and keys may be written.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServerCode {
    /// Those of the plan's stand-ins, with their placeholders unfilled.
    pub routes: Vec<String>,
    /// The words of the plan's command, unfilled too. One may be a whole program, as after `-c`.
    pub arguments: Vec<String>,
    /// What its processes were given as arguments, which need not be code.
    pub named_files: IndexSet<PathBuf>,
    pub folders: IndexSet<PathBuf>,
    /// Executables and jars.
    pub programs: IndexSet<PathBuf>,
}

fn is_source(file: &Path) -> bool {
    has_ending(file, SCRIPT_ENDINGS) || has_ending(file, COMPILED_ENDINGS)
}

fn is_script(file: &Path) -> bool {
    let start = || File::open(file).and_then(|opened| first_bytes(opened, 2));
    file.is_file() && (is_source(file) || start().is_ok_and(|start| start == b"#!"))
}

fn is_left_out(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || is_named(path, OTHERS_FOLDERS)
        || name.to_snake_case().split('_').any(|word| is_among(word, DATA_WORDS))
}

impl ServerCode {
    /// Gives whether any was in a language that is compiled.
    pub(super) fn read_sources(&self, mut take: impl FnMut(&str)) -> bool {
        for argument in &self.arguments {
            take(argument);
        }
        let (mut read_bytes, mut has_compiled_language) = (0, false);
        for file in self.source_files() {
            let Ok(bytes) = read_file(&file, LARGEST_SOURCE) else { continue };
            take(&String::from_utf8_lossy(&bytes));
            has_compiled_language |= has_ending(&file, COMPILED_ENDINGS);
            read_bytes += bytes.len();
            if read_bytes > MOST_SOURCE_BYTES {
                break;
            }
        }
        has_compiled_language
    }

    /// Those that the server was given come first, and then those nearest the top of their folder.
    fn source_files(&self) -> IndexSet<PathBuf> {
        let mut files: IndexSet<PathBuf> = self.named_files.iter().filter(|file| is_script(file)).cloned().collect();
        let beside_scripts = files.iter().filter(|file| is_source(file)).filter_map(|file| file.parent());
        let mut folders: IndexSet<PathBuf> =
            self.folders.iter().cloned().chain(beside_scripts.map(Into::into)).collect();
        // A daemon works in the root, which is no project.
        folders.retain(|folder| folder.parent().is_some());
        let (mut next, mut entries_left) = (0, MOST_ENTRIES);
        while let Some(folder) = folders.get_index(next).filter(|_| entries_left > 0) {
            let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().take(entries_left).collect();
            entries.sort_by_key(fs::DirEntry::file_name);
            (next, entries_left) = (next + 1, entries_left - entries.len());
            for entry in entries.iter().filter(|entry| !is_left_out(&entry.path())) {
                let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                if is_folder && !path.join("pyvenv.cfg").exists() {
                    folders.insert(path);
                } else if is_source(&path) && path.is_file() {
                    files.insert(path);
                }
            }
        }
        files
    }

    pub(super) fn read_programs(&self, mut take: impl FnMut(&[u8])) {
        for program in self.programs.iter().filter(|program| program.is_file()) {
            match read_file(program, LARGEST_PROGRAM) {
                Ok(bytes) if has_ending(program, "jar war") => read_classes(&bytes, &mut take),
                Ok(bytes) => take(&bytes),
                Err(_) => {}
            }
        }
    }
}

fn read_classes(jar: &[u8], take: &mut impl FnMut(&[u8])) {
    let mut read_bytes = 0;
    for start in memchr::memmem::find_iter(jar, b"PK\x03\x04") {
        let Some(class) = class_in(&jar[start..]) else { continue };
        take(&class);
        read_bytes += class.len();
        if read_bytes > MOST_SOURCE_BYTES {
            return;
        }
    }
}

/// An entry of a zip file begins with 30 bytes, whose last four are the lengths of its name and of its extra field.
fn class_in(entry: &[u8]) -> Option<Vec<u8>> {
    let (header, rest) = entry.split_first_chunk::<30>()?;
    let length = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    let (name, rest) = rest.split_at_checked(length(26))?;
    if !name.ends_with(b".class") {
        return None;
    }
    first_bytes(DeflateDecoder::new(rest.get(length(28)..)?), LARGEST_SOURCE).ok()
}
