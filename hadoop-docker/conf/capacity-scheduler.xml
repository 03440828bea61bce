<?xml version="1.0" encoding="UTF-8"?>
<!-- The native cluster reads this too, and replaces the addresses and folders. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>100</value>
  </property>

  <!-- Lets two jobs run side by side on one worker. -->
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.5</value>
  </property>

  <!-- A label is of no use until a queue has a share of it. -->
  <property>
    <name>yarn.scheduler.capacity.root.accessible-node-labels.reserved.capacity</name>
    <value>100</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.accessible-node-labels.reserved.capacity</name>
    <value>100</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.accessible-node-labels.transient.capacity</name>
    <value>100</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.accessible-node-labels.transient.capacity</name>
    <value>100</value>
  </property>
</configuration>
