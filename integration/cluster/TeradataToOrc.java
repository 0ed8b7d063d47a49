// A benchmark baseline: converts a Teradata binary file to ORC with Hive's SerDe and ORC writer.
// Arguments: input path, output path, column names, column types, and row length (64KB or 1MB).
// Prints JSON with the seconds taken, which exclude JVM start-up, and the size of the output in bytes.

import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.io.TeradataBinaryFileInputFormat;
import org.apache.hadoop.hive.ql.io.orc.OrcFile;
import org.apache.hadoop.hive.serde2.teradata.TeradataBinarySerde;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;
import org.apache.orc.CompressionKind;

void main(String[] arguments) throws Exception {
    var inputPath = new Path("file://" + arguments[0]);
    var outputPath = new Path("file://" + arguments[1]);
    var tableProperties = new Properties();
    tableProperties.put("columns", arguments[2]);
    tableProperties.put("columns.types", arguments[3]);
    tableProperties.put("teradata.row.length", arguments[4]);

    var job = new JobConf();
    tableProperties.forEach((key, value) -> job.set((String) key, (String) value));
    var serde = new TeradataBinarySerde();
    serde.initialize(job, tableProperties, null);

    var fileSystem = inputPath.getFileSystem(job);
    var split = new FileSplit(inputPath, 0, fileSystem.getFileStatus(inputPath).getLen(), new String[0]);
    var options = OrcFile.writerOptions(job).inspector(serde.getObjectInspector()).compress(CompressionKind.ZLIB);
    var writer = OrcFile.createWriter(outputPath, options);

    long startNanos = System.nanoTime();
    var reader = new TeradataBinaryFileInputFormat().getRecordReader(split, job, Reporter.NULL);
    var record = reader.createValue();
    while (reader.next(NullWritable.get(), record)) {
        writer.addRow(serde.deserialize(record));
    }
    writer.close();
    double seconds = (System.nanoTime() - startNanos) / 1e9;

    long outputSize = fileSystem.getFileStatus(outputPath).getLen();
    IO.println("{\"seconds\": %s, \"amount\": %s}".formatted(seconds, outputSize));
}
