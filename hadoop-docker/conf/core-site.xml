<?xml version="1.0" encoding="UTF-8"?>
<!-- The native cluster reads this too, and replaces the addresses and folders. -->
<configuration>
  <property>
    <name>fs.defaultFS</name>
    <value>hdfs://master:8020</value>
  </property>
  <property>
    <name>hadoop.tmp.dir</name>
    <value>/data</value>
  </property>

  <!-- The daemons start together, and a dead worker should be given up quickly. -->
  <property>
    <name>ipc.client.connect.retry.interval</name>
    <value>300</value>
  </property>
  <property>
    <name>ipc.client.connect.timeout</name>
    <value>3000</value>
  </property>
  <property>
    <name>ipc.client.connect.max.retries.on.timeouts</name>
    <value>3</value>
  </property>
</configuration>
