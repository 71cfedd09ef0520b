add_library(net STATIC address.c certificate.c dial.c identity.c link.c tls.c)
    target_link_libraries(net PUBLIC stream PkgConfig::libuv PkgConfig::libssl PkgConfig::libcrypto)
