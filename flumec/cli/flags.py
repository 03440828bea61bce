"""The flags that commands share. Each is named after the keyword of `Pipeline.run` that it sets."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Program = Annotated[Path, Argument(metavar="PROGRAM", help="A Python file that defines build(p, ...).")]
Parameters = Annotated[list[str] | None, Option("-p", "--param", metavar="NAME=VALUE", help="An argument of build().")]
Runner = Annotated[str, Option("-r", "--runner", help="Where the rounds run: local, hadoop, docker or emr.")]
Cut = Annotated[str, Option(help="What the cuts between rounds minimize.")]
Replication = Annotated[float, Option(help="The cost of writing a byte, where reading one costs 1.")]
NoOptimize = Annotated[bool, Option("--no-optimize", help="One round per operation.")]
NoSample = Annotated[bool, Option("--no-sample", help="Never run functions on a sample to learn sizes.")]
NoReplan = Annotated[bool, Option("--no-replan", help="Keep the first plan, whatever the sizes turn out to be.")]
MemoryMb = Annotated[int, Option(help="The memory budget of one task.")]
Policy = Annotated[
    list[str] | None, Option(help="large-shuffle, transient[:LABEL], geo:SITES.json, or your own file or module.")
]
Partitioner = Annotated[str, Option(help="How keys are placed: auto, hash, shuffle, pk2, greedy or learned.")]
State = Annotated[str | None, Option(metavar="FOLDER", help="Where a program with read_epochs keeps its state.")]
Watch = Annotated[bool, Option("--watch", help="Run an epoch whenever new files arrive, until Ctrl-C.")]
WatchSeconds = Annotated[float, Option(help="How often --watch looks for files.")]
Report = Annotated[Path | None, Option(metavar="FILE.json", help="Also write the report as JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the outputs of an earlier run.")]
Cores = Annotated[int | None, Option(help="Local tasks at once.  [default: all cores]")]
Reducers = Annotated[int | None, Option(help="Reducers in each round.  [default: by size]")]
SplitBytes = Annotated[int | None, Option(help="Input bytes for each mapper.  [default: by size]")]
Jobconf = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A Hadoop property for every job.")]
Queue = Annotated[str | None, Option(help="The YARN queue.")]
ConfPath = Annotated[Path | None, Option(help="The mrjob.conf to use.")]
PythonBin = Annotated[str | None, Option(help="The Python that tasks run on the nodes.")]
PyFiles = Annotated[list[Path] | None, Option(help="A module, package, zip or wheel to ship to the nodes.")]
Requirements = Annotated[Path | None, Option(help="A pip requirements file, installed here and shipped.")]
EnvArchive = Annotated[str | None, Option(help="A packed environment, whose bin/python runs the tasks.")]
ClusterId = Annotated[str | None, Option(help="EMR: an existing cluster, which is left running.")]
Region = Annotated[str | None, Option(help="EMR: the AWS region.")]
Profile = Annotated[str | None, Option(help="EMR: the AWS profile.")]
S3Temp = Annotated[str | None, Option(help="EMR: an s3:// folder for temporary files and logs.")]
ReleaseLabel = Annotated[str | None, Option(help="EMR: a new cluster's release.")]
Subnet = Annotated[str | None, Option(help="EMR: a new cluster's subnet.")]
Tag = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="EMR: a tag for a new cluster.")]
InstanceType = Annotated[str | None, Option(help="EMR: the type of a new cluster's workers.  [default: m5.xlarge]")]
CoreInstances = Annotated[int | None, Option(help="EMR: on-demand workers, which hold HDFS.  [default: 2]")]
SpotTaskInstances = Annotated[int | None, Option(help="EMR: spot workers, which only run tasks.  [default: 0]")]
TempDir = Annotated[Path | None, Option(help="The local folder for temporary files.")]
KeepTemp = Annotated[bool, Option("--keep-temp", help="Keep generated code and intermediate data.")]
Quiet = Annotated[bool, Option("-q", "--quiet", help="Show no progress.")]
