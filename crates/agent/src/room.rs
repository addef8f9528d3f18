//! Whether a second etcd fits beside the member's own, on its volume and within its container's memory limit.

use std::path::Path;

use anyhow::{Result, ensure};

use super::volume::Volume;

const MIB: u64 = 1 << 20;
/// Disk space for the two WALs and the live database to grow during a rehearsal.
const SPARE_DISK: u64 = 256 * MIB;
/// Memory for the deltas that are being replayed.
const SPARE_MEMORY: u64 = 64 * MIB;
const CGROUP: &str = "/sys/fs/cgroup";

/// A restore takes two copies of the database, and a snapshot or a defragmentation may take a third.
pub(crate) fn check(volume: &Volume, database: u64) -> Result<()> {
    let (free, needed) = (volume.free_bytes()? / MIB, (3 * database + SPARE_DISK) / MIB);
    ensure!(free >= needed, "it takes {needed} MiB on the volume, and only {free} MiB are free");
    check_memory(Path::new(CGROUP))
}

/// The second etcd needs about as much memory as the first. Beyond the limit, the kernel would kill both.
fn check_memory(cgroup: &Path) -> Result<()> {
    let read = |file: &str, label: &str| {
        let text = std::fs::read_to_string(cgroup.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label)?.parse::<u64>().ok())
    };
    let v2 = read("memory.max", "").zip(read("memory.stat", "anon "));
    let v1 = read("memory/memory.limit_in_bytes", "").zip(read("memory/memory.stat", "total_rss "));
    let Some((limit, used)) = v2.or(v1) else { return Ok(()) };
    let (limit, needed) = (limit / MIB, (2 * used + SPARE_MEMORY) / MIB);
    ensure!(
        limit >= needed,
        "it takes a memory limit of {needed} MiB, and the container has {limit} MiB"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_must_allow_twice_what_is_in_use_without_the_page_cache() {
        let v2 = ("memory.max", "memory.stat", "anon 104857600\nfile 999999999\nanon_thp 0\n");
        let v1 = (
            "memory/memory.limit_in_bytes",
            "memory/memory.stat",
            "rss 1\ntotal_rss_huge 0\ntotal_rss 104857600\n",
        );
        for ((limit_file, usage_file, usage), limit, fits) in [
            (v2, "max", true),
            (v2, "268435456", false),
            (v2, "536870912", true),
            (v1, "268435456", false),
            (v1, "9223372036854771712", true),
        ] {
            let cgroup = tempfile::tempdir().unwrap();
            std::fs::create_dir(cgroup.path().join("memory")).unwrap();
            std::fs::write(cgroup.path().join(limit_file), format!("{limit}\n")).unwrap();
            std::fs::write(cgroup.path().join(usage_file), usage).unwrap();
            assert_eq!(check_memory(cgroup.path()).is_ok(), fits, "{limit_file}: {limit}");
        }
    }
}
