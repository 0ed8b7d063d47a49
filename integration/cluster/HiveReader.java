import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

import com.google.gson.GsonBuilder;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.Partition;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.utils.MetaStoreUtils;
import org.apache.hadoop.hive.ql.io.TeradataBinaryFileInputFormat;
import org.apache.hadoop.hive.ql.io.sarg.SearchArgument;
import org.apache.hadoop.hive.serde2.AbstractSerDe;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.PrimitiveObjectInspectorUtils;
import org.apache.hadoop.hive.serde2.teradata.TeradataBinarySerde;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.InputFormat;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.orc.Reader;

/**
 * The reference reader of the scenarios, which call it through py4j. Like Hive, it reads each partition of a table
 * with the InputFormat and SerDe that the metastore records for that partition.
 */
public final class HiveReader {
    private static final String NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__";
    private static final short NO_LIMIT = -1;

    private HiveReader() {}

    /** Returns the rows of a table as a JSON array of objects. Each value is a string or null. */
    public static String readTable(
            Configuration conf, ThriftHiveMetastore.Client client, String database, String tableName) throws Exception {
        var table = client.get_table_req(new GetTableRequest(database, tableName)).getTable();
        if (table.getPartitionKeysSize() == 0) {
            return formatJson(readRows(conf, table.getSd(), MetaStoreUtils.getTableMetadata(table)));
        }

        var rows = new ArrayList<Map<String, String>>();
        for (var partition : listPartitions(client, database, tableName)) {
            var partitionValues = getPartitionValues(table, partition);
            for (var row : readRows(conf, partition.getSd(), MetaStoreUtils.getPartitionMetadata(partition, table))) {
                row.putAll(partitionValues);
                rows.add(row);
            }
        }
        return formatJson(rows);
    }

    /** Returns the rows of the Teradata binary files in {@code location}, in the format of {@link #readTable}. */
    public static String readTeradataFiles(Configuration conf, String location, Map<String, String> serdeProperties)
            throws Exception {
        var descriptor = new StorageDescriptor();
        descriptor.setLocation(location);
        descriptor.setInputFormat(TeradataBinaryFileInputFormat.class.getName());
        descriptor.setSerdeInfo(new SerDeInfo("", TeradataBinarySerde.class.getName(), serdeProperties));

        var properties = new Properties();
        properties.putAll(serdeProperties);
        return formatJson(readRows(conf, descriptor, properties));
    }

    /** Returns all partitions of a table. It exists because py4j cannot pass the {@code short} limit. */
    public static List<Partition> listPartitions(ThriftHiveMetastore.Client client, String database, String tableName)
            throws Exception {
        return client.get_partitions(database, tableName, NO_LIMIT);
    }

    /** Returns true if the indexes and Bloom filters of an ORC file leave any row group to read for the predicate. */
    public static boolean hasMatchingRowGroup(Reader orcFile, SearchArgument predicate) throws Exception {
        try (var rows = orcFile.rows(orcFile.options().searchArgument(predicate, new String[0]))) {
            return rows.nextBatch(orcFile.getSchema().createRowBatch());
        }
    }

    private static Map<String, String> getPartitionValues(Table table, Partition partition) {
        var values = new LinkedHashMap<String, String>();
        for (int index = 0; index < partition.getValuesSize(); index++) {
            var key = table.getPartitionKeys().get(index).getName();
            var value = partition.getValues().get(index);
            values.put(key, value.equals(NULL_PARTITION_VALUE) ? null : value);
        }
        return values;
    }

    private static List<Map<String, String>> readRows(
            Configuration conf, StorageDescriptor descriptor, Properties properties) throws Exception {
        var job = new JobConf(conf);
        properties.forEach((key, value) -> job.set((String) key, (String) value));

        var serde = (AbstractSerDe) createInstance(descriptor.getSerdeInfo().getSerializationLib(), job);
        serde.initialize(job, properties, null);
        var rowInspector = (StructObjectInspector) serde.getObjectInspector();

        FileInputFormat.setInputPaths(job, new Path(descriptor.getLocation()));
        @SuppressWarnings("unchecked")
        var inputFormat = (InputFormat<Object, Writable>) createInstance(descriptor.getInputFormat(), job);

        var rows = new ArrayList<Map<String, String>>();
        for (var split : inputFormat.getSplits(job, 1)) {
            try (var reader = inputFormat.getRecordReader(split, job, Reporter.NULL)) {
                var key = reader.createKey();
                var record = reader.createValue();
                while (reader.next(key, record)) {
                    rows.add(formatRow(serde.deserialize(record), rowInspector));
                }
            }
        }
        return rows;
    }

    private static Object createInstance(String className, JobConf job) throws ClassNotFoundException {
        return ReflectionUtils.newInstance(Class.forName(className), job);
    }

    private static Map<String, String> formatRow(Object row, StructObjectInspector rowInspector) {
        var values = new LinkedHashMap<String, String>();
        for (var field : rowInspector.getAllStructFieldRefs()) {
            var inspector = (PrimitiveObjectInspector) field.getFieldObjectInspector();
            values.put(field.getFieldName(), formatValue(rowInspector.getStructFieldData(row, field), inspector));
        }
        return values;
    }

    private static String formatValue(Object value, PrimitiveObjectInspector inspector) {
        if (value == null) {
            return null;
        }
        return switch (inspector.getPrimitiveCategory()) {
            case BINARY -> HexFormat.of().withUpperCase().formatHex((byte[]) inspector.getPrimitiveJavaObject(value));
            case CHAR -> PrimitiveObjectInspectorUtils.getHiveChar(value, inspector).getPaddedValue();
            case DECIMAL ->
                PrimitiveObjectInspectorUtils.getHiveDecimal(value, inspector).toFormatString(inspector.scale());
            default -> PrimitiveObjectInspectorUtils.getString(value, inspector);
        };
    }

    private static String formatJson(List<Map<String, String>> rows) {
        return new GsonBuilder().serializeNulls().create().toJson(rows);
    }
}
