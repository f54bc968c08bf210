cay_test(lightweight_packing packing.c LIBRARIES scenario DEBUG_MODES pack,verify)
cay_test(lightweight_scheduling scheduling.c LIBRARIES scenario PkgConfig::CAY_UV)
cay_test(lightweight_streams streams.c LIBRARIES scenario DEBUG_MODES pack)
cay_test(lightweight_residency residency.c LIBRARIES scenario)
