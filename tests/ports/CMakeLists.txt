foreach(name delivery backpressure fairness calls replies forwarding deadlock shutdown named groups)
  cay_test(ports_${name} ${name}.c LIBRARIES scenario DEBUG_MODES stress lightweight,pack)
endforeach()
cay_test(ports_table table.c LIBRARIES scenario INTERNAL)
