// Serves the metastore of Hive 2.3 or 3.1 on loopback, because their own main classes bind every interface.
// Classes that differ between the two versions are called through reflection. The only argument is the port.

import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;
import org.apache.thrift.transport.TTransportFactory;

final Method getProxy = Arrays.stream(RetryingHMSHandler.class.getMethods())
        .filter(method -> method.getName().equals("getProxy"))
        .findFirst()
        .orElseThrow();
final Class<?> confClass = getProxy.getParameterTypes()[0];
final boolean isHive2 = confClass.getSimpleName().equals("HiveConf");

void main(String[] arguments) throws Exception {
    var processor = new TUGIBasedProcessor<>(createHandler());
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    var options = new TThreadPoolServer.Args(new TServerSocket(address))
            .processor(processor)
            .transportFactory(createTransportFactory());
    new TThreadPoolServer(options).serve();
}

/** Creates Hive's request handler, wrapped in its retrying proxy. */
IHMSHandler createHandler() throws ReflectiveOperationException {
    var conf = createConf();
    var handler = HiveMetaStore.HMSHandler.class
            .getConstructor(String.class, confClass, boolean.class)
            .newInstance("metastore", conf, false);
    return (IHMSHandler) getProxy.invoke(null, conf, handler, false);
}

/** Loads hive-site.xml from the classpath. */
Object createConf() throws ReflectiveOperationException {
    if (isHive2) {
        return confClass.getConstructor().newInstance();
    }
    var metastoreConf = Class.forName("org.apache.hadoop.hive.metastore.conf.MetastoreConf");
    return metastoreConf.getMethod("newMetastoreConf").invoke(null);
}

/** Creates the factory of transports that keep the user name from a client's set_ugi call. */
TTransportFactory createTransportFactory() throws ReflectiveOperationException {
    var packageName = isHive2 ? "org.apache.hadoop.hive.thrift" : "org.apache.hadoop.hive.metastore.security";
    var factoryClass = Class.forName(packageName + ".TUGIContainingTransport$Factory");
    return (TTransportFactory) factoryClass.getConstructor().newInstance();
}
