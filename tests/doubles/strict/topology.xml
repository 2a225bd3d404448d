<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" cpuset="0x3" complete_cpuset="0x3" allowed_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-1f]">
        <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[13-14]" pci_busid="0000:10:00.0" pci_type="0604 [0000:0000] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:13:00.0" pci_type="0200 [0000:0000] [0000:0000] 00"/>
          <object type="PCIDev" pci_busid="0000:14:00.0" pci_type="0302 [0000:0000] [0000:0000] 00"/>
        </object>
        <object type="PCIDev" pci_busid="0000:10:01.0" pci_type="0200 [0000:0000] [0000:0000] 00">
          <object type="OSDev" name="eth7" osdev_type="2"/>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2">
      <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[20-2f]">
        <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[23-24]" pci_busid="0000:20:00.0" pci_type="0604 [0000:0000] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:23:00.0" pci_type="0200 [0000:0000] [0000:0000] 00"/>
          <object type="PCIDev" pci_busid="0000:24:00.0" pci_type="0302 [0000:0000] [0000:0000] 00"/>
        </object>
      </object>
    </object>
  </object>
</topology>
