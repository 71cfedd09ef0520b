add_library(net STATIC address.c call.c certificate.c dial.c identity.c link.c subject.c tls.c
                       token.c)
target_link_libraries(net PUBLIC stream PkgConfig::libuv PkgConfig::libssl PkgConfig::libcrypto)
