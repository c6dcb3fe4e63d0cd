//! The commands `backup` and `restore`.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::{progress, usage};
use crate::diagnostic::Result;
use crate::engine::Session;

#[derive(clap::Subcommand)]
pub(crate) enum BackupCommand {
    /// Copy the store, with its views, tasks, pipes and tokens, to one file, even while it is in use
    #[command(after_help = "Example:\n  millrace backup /backups/monday.backup")]
    Backup {
        file: PathBuf,
        /// Replace FILE if it is an earlier backup
        #[arg(long)]
        overwrite: bool,
    },
    /// Verify a backup, and make a store of it in an empty data directory
    #[command(after_help = "Example:\n  millrace restore /backups/monday.backup --data /var/lib/millrace")]
    Restore { file: PathBuf },
}

impl BackupCommand {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        let (engine, context) = (&session.engine, session.evaluator.context());
        let (BackupCommand::Backup { file, .. } | BackupCommand::Restore { file }) = &self;
        if file.as_os_str() == "-" {
            return Err(usage("a backup is a file, and cannot go through a pipe"));
        }
        let (verb, summary) = match self {
            BackupCommand::Backup { overwrite, .. } => {
                ("backed up", progress::during(&context, || engine.back_up(file, overwrite, &context))?)
            }
            BackupCommand::Restore { .. } => {
                ("restored", progress::during(&context, || engine.restore(file, &context))?)
            }
        };
        let plural = if summary.buckets == 1 { "" } else { "s" };
        eprintln!("{verb} {} bucket{plural}, {}", summary.buckets, ByteSize(summary.bytes));
        Ok(())
    }
}
