//! Whether one path for each thread fits the barriers on them, and the edges that those give.

use itertools::Itertools;

use super::Refusal;
use super::path::{End, Meeting, Path, Role, Step};
use crate::model::{Action, Edge};
use crate::program::{Program, Scope, ThreadId};

/// A thread's index, and a step of its path.
pub(super) type At = (usize, usize);
pub(super) type Links = Vec<(At, At, Edge)>;

/// What lets a wait end.
#[derive(Default)]
struct Release {
    arrivals: Vec<At>,
    /// Threads that it would have waited for, had they not exited.
    exits: Vec<usize>,
}

struct Meetings<'a> {
    program: &'a Program,
    paths: &'a [&'a Path],
}

/// The sets of edges that the barriers may give: none if the paths do not block where they must,
/// and several only for a quorum.
pub(super) fn links(program: &Program, paths: &[&Path]) -> Result<Vec<Links>, Refusal> {
    let meetings = Meetings { program, paths };
    let mut waits = Vec::new();
    for (thread, path) in paths.iter().enumerate() {
        for (index, step) in path.steps.iter().enumerate() {
            if let Role::Wait { meeting, acquires } = step.role {
                let at = (thread, index);
                waits.push(Wait { at, meeting, acquires, release: meetings.release(at, meeting)? });
            }
        }
    }
    let ended = meetings.run(&waits);
    let blocks = |(thread, index): At| {
        paths[thread].end == End::Blocked && index + 1 == paths[thread].steps.len()
    };
    if waits.iter().any(|wait| ended.contains(&wait.at) == blocks(wait.at)) {
        return Ok(Vec::new());
    }
    waits.retain(|wait| ended.contains(&wait.at));
    let quorums = waits.iter().filter_map(|wait| match (wait.meeting, &wait.release) {
        (Meeting::Labelled { quorum: Some(size), .. }, Some(release)) => {
            Some((&release.arrivals, size))
        }
        _ => None,
    });
    // More publishers than the quorum would only remove behaviours.
    let left_out = quorums.unique().map(|(arrivals, size)| {
        arrivals.iter().copied().combinations(arrivals.len() - size).collect_vec()
    });
    let with =
        |silent: Vec<At>| waits.iter().flat_map(|wait| meetings.edges(wait, &silent)).collect();
    Ok(left_out.multi_cartesian_product().map(|silent| with(silent.concat())).collect())
}

struct Wait {
    at: At,
    meeting: Meeting,
    acquires: bool,
    /// `None` if the paths lack what it waits for.
    release: Option<Release>,
}

impl Meetings<'_> {
    fn arrivals(&self, thread: usize, at: Meeting) -> impl Iterator<Item = At> {
        let steps = self.paths[thread].steps.iter();
        steps
            .positions(
                move |step| matches!(step.role, Role::Arrive { meeting, .. } if meeting == at),
            )
            .map(move |index| (thread, index))
    }

    fn release(&self, wait: At, meeting: Meeting) -> Result<Option<Release>, Refusal> {
        let scope = if meeting == Meeting::Cluster { Scope::Cluster } else { Scope::Cta };
        let threads = &self.program.threads;
        let near = |other: &usize| {
            threads[*other].placement.common_scope(threads[wait.0].placement) <= scope
        };
        let members = (0..threads.len()).filter(near).collect_vec();
        let all = members.iter().flat_map(|&member| self.arrivals(member, meeting)).collect_vec();
        let needed = match meeting {
            Meeting::Labelled { quorum: Some(quorum), .. } => quorum,
            Meeting::Labelled { .. } => {
                let code =
                    members.iter().flat_map(|&m| &self.program.body_of(ThreadId(m as u32)).code);
                code.filter(|instruction| Meeting::labelled(&instruction.op) == Some(meeting))
                    .count()
            }
            Meeting::Cta { warps: Some(warps), .. } => {
                let once_each = all.iter().map(|at| threads[at.0].placement.warp).all_unique();
                if all.len() > warps || !once_each {
                    return Err(Refusal::Unsupported("a counted barrier that is used again"));
                }
                warps
            }
            _ => {
                let earlier = self.arrivals(wait.0, meeting).filter(|&at| at < wait).count();
                let unmatched = Refusal::Unsupported("a cluster wait with no arrival before it");
                return Ok(self.whole_group(
                    &members,
                    meeting,
                    earlier.checked_sub(1).ok_or(unmatched)?,
                ));
            }
        };
        Ok((all.len() >= needed).then_some(Release { arrivals: all, exits: Vec::new() }))
    }

    /// One use of a barrier that waits for every member that has not exited.
    fn whole_group(&self, members: &[usize], meeting: Meeting, round: usize) -> Option<Release> {
        let mut release = Release::default();
        for &member in members {
            match self.arrivals(member, meeting).nth(round) {
                Some(arrival) => release.arrivals.push(arrival),
                None if self.paths[member].end == End::Exited => release.exits.push(member),
                None => return None,
            }
        }
        Some(release)
    }

    /// The waits that end. A labelled barrier is a constraint, so it may take part in a cycle.
    fn run(&self, waits: &[Wait]) -> Vec<At> {
        let mut ended = Vec::new();
        loop {
            let reached = |(thread, index): At| {
                let mut earlier =
                    waits.iter().filter(|wait| wait.at.0 == thread && wait.at.1 < index);
                earlier.all(|wait| ended.contains(&wait.at))
            };
            let can_end = |wait: &&Wait| {
                let has_happened = |release: &Release| {
                    matches!(wait.meeting, Meeting::Labelled { .. })
                        || release.arrivals.iter().all(|&arrival| reached(arrival))
                            && release.exits.iter().all(|&thread| reached((thread, usize::MAX)))
                };
                !ended.contains(&wait.at) && wait.release.as_ref().is_some_and(has_happened)
            };
            match waits.iter().find(can_end) {
                Some(wait) => ended.push(wait.at),
                None => return ended,
            }
        }
    }

    fn edges(&self, wait: &Wait, silent: &[At]) -> Links {
        let mut links = Links::new();
        let Some(release) = &wait.release else {
            return links;
        };
        for &arrival in &release.arrivals {
            let role = &self.paths[arrival.0].steps[arrival.1].role;
            let publishes = matches!(role, Role::Arrive { publishes: true, .. });
            let edge = if wait.acquires && publishes { Edge::Barrier } else { Edge::Rendezvous };
            links.extend((!silent.contains(&arrival)).then_some((arrival, wait.at, edge)));
            if !publishes {
                let releases = |Step { event, .. }: &Step| {
                    event.action == Action::Fence
                        && event.order.releases()
                        && event.scope >= Scope::Cluster
                };
                let fence = self.paths[arrival.0].steps[..arrival.1].iter().rposition(releases);
                links.extend(fence.map(|index| ((arrival.0, index), wait.at, Edge::Barrier)));
            }
            if !matches!(wait.meeting, Meeting::Labelled { .. }) {
                links.push((arrival, wait.at, Edge::Dependency));
            }
        }
        for &thread in &release.exits {
            let path = self.paths[thread];
            let deciding =
                (0..path.steps.len()).filter(|index| path.lasting_control >> index & 1 == 1);
            links.extend(deciding.map(|index| ((thread, index), wait.at, Edge::Dependency)));
            let last = path.steps.len().checked_sub(1);
            links.extend(last.map(|index| ((thread, index), wait.at, Edge::Rendezvous)));
        }
        links
    }
}
