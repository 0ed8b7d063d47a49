//! Writes the rows that all splits have spilled for a partition to the same data file.

use std::collections::BTreeMap;

use tdferry_core::{CancellationToken, Result, threads::map_in_parallel};

use super::{
    rolling_writer::RollingFileWriter,
    router::SpilledPartition,
    spill::{BlockChain, SpillFile},
    staged_files::{StagedFileFactory, WrittenFiles},
};
use crate::partitioning::check_partition_count;

/// The size at which a chain group is closed. Each group is written to a separate file, in parallel.
const TARGET_GROUP_BYTES: u64 = 128 << 20;
/// The number of writers per mapper. A mapper that no longer fetches rows has enough memory for a second writer.
const WRITERS_PER_MAPPER: usize = 2;

/// The chains of one partition that one writer drains.
struct ChainGroup {
    chains: Vec<BlockChain>,
    byte_count: u64,
}

/// Writes `spilled_partitions` from `spill_file` to data files, within the memory of `mapper_count` mappers.
pub fn write_spilled_partitions(
    factory: &StagedFileFactory<'_>,
    spill_file: &SpillFile,
    spilled_partitions: Vec<SpilledPartition>,
    mapper_count: usize,
    cancellation: &CancellationToken,
) -> Result<WrittenFiles> {
    let groups_by_partition = group_chains(spilled_partitions);
    check_partition_count(groups_by_partition.len())?;

    let tasks: Vec<_> = groups_by_partition
        .iter()
        .flat_map(|(values, groups)| groups.iter().map(move |group| (values, group)))
        .collect();
    let task_results = map_in_parallel(&tasks, WRITERS_PER_MAPPER * mapper_count, |_, &(values, group)| {
        let mut writer = RollingFileWriter::new(factory, values.clone());
        spill_file.drain_chains(&group.chains, |batch| {
            cancellation.check_cancelled()?;
            writer.write_batch(&batch)
        })?;
        writer.finish_files()
    })?;

    let mut written = WrittenFiles::default();
    for task_result in task_results {
        written.extend(task_result);
    }
    Ok(written)
}

/// Groups the chains by partition values, keeping their order.
fn group_chains(spilled_partitions: Vec<SpilledPartition>) -> BTreeMap<Vec<String>, Vec<ChainGroup>> {
    let mut groups_by_partition: BTreeMap<_, Vec<ChainGroup>> = BTreeMap::new();

    for SpilledPartition { values, chain } in spilled_partitions {
        let groups = groups_by_partition.entry(values).or_default();

        if let Some(group) = groups.last_mut()
            && group.byte_count < TARGET_GROUP_BYTES
        {
            group.chains.push(chain);
            group.byte_count += chain.byte_count;
        } else {
            groups.push(ChainGroup { chains: vec![chain], byte_count: chain.byte_count });
        }
    }
    groups_by_partition
}
