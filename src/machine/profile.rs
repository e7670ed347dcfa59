//! A card's constants, each with its basis and its source, and the file that holds them.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Constant;
use super::Lack;
use crate::program::{Error, Program, Space, Span, WARP_SIZE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// On the card, as a single primitive.
    Measured,
    Published,
    Estimated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub value: f64,
    pub basis: Basis,
    pub source: String,
}

/// The constants of one card.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// Whether the card itself was measured. If not, every figure printed for it must say so.
    pub measured: bool,
    figures: Vec<Figure>,
}

#[derive(Deserialize)]
struct Header {
    version: Spanned<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    measured: bool,
    #[serde(default)]
    constants: BTreeMap<Spanned<String>, Figure>,
}

const H100: &str = include_str!("profiles/h100.toml");
const A100_PAPER_1: &str = include_str!("profiles/a100-paper1.toml");
const A100_PAPER_2: &str = include_str!("profiles/a100-paper2.toml");
const H100_PAPER_2: &str = include_str!("profiles/h100-paper2.toml");

/// The latencies that the papers give.
const PUBLISHED: [Constant; 4] = [Constant::Shared, Constant::L1, Constant::L2Near, Constant::Dram];

/// Trips to L2, which keep their ratio to `l2_near` when a file leaves them out.
const FOLLOW_L2: [Constant; 6] = [
    Constant::L2Far,
    Constant::L2Spread,
    Constant::FenceDevice,
    Constant::FenceSystem,
    Constant::FenceProxy,
    Constant::FenceInterval,
];

impl Constant {
    /// The values that the machine can run with.
    fn range(self) -> (f64, f64) {
        use Constant::*;
        match self {
            Schedulers | WarpsPerSm | BlocksPerSm | SchedulerQueue | Queue => (1.0, 1024.0),
            Sms | BlocksTogether | ClockMhz | Issue | L2Bandwidth | DramBandwidth => (1.0, 65536.0),
            L1Bytes => (128.0, 1e9),
            _ => (0.0, 1e6),
        }
    }
}

impl Profile {
    /// The version of the file format that this release writes.
    pub const VERSION: u32 = 1;
    pub const BUILT_IN: [&str; 5] = ["h100", "a100", "a100-paper1", "a100-paper2", "h100-paper2"];

    pub fn h100() -> Profile {
        let blank = Figure { value: 0.0, basis: Basis::Estimated, source: String::new() };
        Profile::read(H100, vec![blank; Constant::ALL.len()]).expect("the built-in file is valid")
    }

    /// The second paper's Ampere column, scaled by the H100's ratio of measured to published.
    pub fn a100() -> Profile {
        let h100 = Profile::h100();
        let published = |text| h100.extended_by(text).expect("the built-in file is valid");
        let (mut a100, hopper) = (published(A100_PAPER_2), published(H100_PAPER_2));
        for constant in PUBLISHED.into_iter().chain(FOLLOW_L2) {
            let (own, other) = (a100.get(constant), hopper.get(constant));
            let source = format!("the H100's, times {own:.0} / {other:.0} as published");
            let value = h100.get(constant) * own / other;
            a100.set(constant, Figure { value, basis: Basis::Estimated, source });
        }
        let description =
            "Published A100 latencies, scaled by the H100's ratio of measured to published".into();
        Profile { name: "A100".into(), description, ..a100 }
    }

    /// One of [`Profile::BUILT_IN`].
    pub fn built_in(name: &str) -> Option<Profile> {
        match name {
            "h100" => Some(Profile::h100()),
            "a100" => Some(Profile::a100()),
            "a100-paper1" => Profile::parse(A100_PAPER_1).ok(),
            "a100-paper2" => Profile::parse(A100_PAPER_2).ok(),
            "h100-paper2" => Profile::parse(H100_PAPER_2).ok(),
            _ => None,
        }
    }

    /// Reads a profile file. A constant that it leaves out is estimated from the H100's.
    pub fn parse(text: &str) -> Result<Profile, Error> {
        Profile::h100().extended_by(text)
    }

    fn extended_by(&self, text: &str) -> Result<Profile, Error> {
        let source = format!("as on the {}", self.name);
        let inherit = |figure: &Figure| Figure {
            value: figure.value,
            basis: Basis::Estimated,
            source: source.clone(),
        };
        let mut profile = Profile::read(text, self.figures.iter().map(inherit).collect())?;
        let ratio = profile.get(Constant::L2Near) / self.get(Constant::L2Near);
        for constant in FOLLOW_L2 {
            let figure = &mut profile.figures[constant as usize];
            if figure.source == source && ratio != 1.0 {
                figure.value *= ratio;
                figure.source += ", in proportion to l2_near";
            }
        }
        Ok(profile)
    }

    fn read(text: &str, mut figures: Vec<Figure>) -> Result<Profile, Error> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let at = |offset: usize, message: String| {
            let before = text.get(..offset).unwrap_or(text);
            let line = before.matches('\n').count() as u32 + 1;
            let column = before.chars().rev().take_while(|&c| c != '\n').count() as u32 + 1;
            Error::at(Span { line, column, ..Span::default() }, message)
        };
        let malformed = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            at(offset, format!("not a GPU profile: {}", error.message()))
        };
        let Header { version } = toml::from_str(text).map_err(malformed)?;
        if !(1..=Self::VERSION).contains(version.get_ref()) {
            let message = format!("this release reads profiles up to version {}", Self::VERSION);
            return Err(at(version.span().start, message));
        }
        let file: File = toml::from_str(text).map_err(malformed)?;
        for (key, figure) in file.constants {
            let (offset, key) = (key.span().start, key.into_inner());
            let Some(&constant) = Constant::ALL.iter().find(|known| known.key() == key) else {
                return Err(at(offset, format!("a profile has no constant `{key}`")));
            };
            let (least, most) = constant.range();
            if !(least..=most).contains(&figure.value) {
                return Err(at(offset, format!("`{key}` must be from {least} to {most}")));
            }
            figures[constant as usize] = figure;
        }
        let File { name, description, measured, .. } = file;
        Ok(Profile { name, description, measured, figures })
    }

    /// The text of a file that [`Profile::parse`] reads back.
    pub fn to_toml(&self) -> String {
        let quoted = |text: &str| toml::Value::from(text);
        let mut text = format!(
            "version = {}\nname = {}\ndescription = {}\nmeasured = {}\n\n[constants]\n",
            Self::VERSION,
            quoted(&self.name),
            quoted(&self.description),
            self.measured
        );
        for (constant, Figure { value, basis, source }) in Constant::ALL.iter().zip(&self.figures) {
            let (key, source) = (constant.key(), quoted(source));
            let basis = format!("{basis:?}").to_lowercase();
            let _ = writeln!(
                text,
                "{key} = {{ value = {value}, basis = \"{basis}\", source = {source} }}"
            );
        }
        text
    }

    pub fn get(&self, constant: Constant) -> f64 {
        self.figure(constant).value
    }

    pub fn figure(&self, constant: Constant) -> &Figure {
        &self.figures[constant as usize]
    }

    /// Replaces a constant. A value that the machine cannot run with becomes the nearest that it can.
    pub fn set(&mut self, constant: Constant, figure: Figure) {
        let (least, most) = constant.range();
        let value = figure.value.max(least).min(most);
        self.figures[constant as usize] = Figure { value, ..figure };
    }

    /// How many blocks of a launch one SM holds at once, by warps and by shared memory.
    pub(super) fn blocks_per_sm(&self, program: &Program, launch: usize) -> u64 {
        let launch = &program.launches[launch];
        let warps = launch.block.iter().product::<u32>().div_ceil(WARP_SIZE as u32);
        let bytes = shared_bytes(program).max(launch.dynamic_shared_bytes.into());
        let by_warps = self.get(Constant::WarpsPerSm) as u64 / u64::from(warps.max(1));
        let by_bytes = self.get(Constant::L1Bytes) as u64 / bytes.max(1);
        by_warps.min(by_bytes).min(self.get(Constant::BlocksPerSm) as u64).max(1)
    }

    pub(super) fn check_shared_memory(&self, program: &Program) -> Result<(), Lack> {
        // The rest of L1 stays a cache, or is the driver's: 29 KiB on an A100 and on an H100.
        let most = (self.get(Constant::L1Bytes) as u64).saturating_sub(29 << 10);
        // The variables of several launches are not told apart.
        let declared = (program.launches.len() == 1).then(|| shared_bytes(program));
        let dynamic = program.launches.iter().map(|launch| launch.dynamic_shared_bytes.into());
        if dynamic.chain(declared).any(|bytes: u64| bytes > most) {
            Err(Lack::SharedMemory(most))
        } else {
            Ok(())
        }
    }

    /// How many blocks of a launch the card holds at once. Registers may lower it.
    pub fn resident_blocks(&self, program: &Program, launch: usize) -> u64 {
        self.blocks_per_sm(program, launch) * self.get(Constant::Sms) as u64
    }

    /// The name to print beside a figure: `H100`, or `A100 (not measured)`.
    pub fn label(&self) -> String {
        if self.measured { self.name.clone() } else { format!("{} (not measured)", self.name) }
    }
}

fn shared_bytes(program: &Program) -> u64 {
    // Machine code has the same bytes once more.
    let again = program.machine_code.iter().flatten().map(|code| code.shared.index()).next();
    let variables = program.memory.variables().iter().enumerate();
    let shared = variables.filter(|&(at, v)| v.space == Space::Shared && Some(at) != again);
    shared.map(|(_, v)| v.bytes).sum()
}
