/* An LD_PRELOAD library for MapReduce's servers, which bind the wildcard address and have no setting to change it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>

/* Calls the C library's bind(), with 127.0.0.1 in place of the IPv4 wildcard address. */
int bind(int socket_fd, __CONST_SOCKADDR_ARG address, socklen_t address_length) {
    int (*libc_bind)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");

    const bool is_wildcard =
        address.__sockaddr__->sa_family == AF_INET && address.__sockaddr_in__->sin_addr.s_addr == htonl(INADDR_ANY);
    if (!is_wildcard) {
        return libc_bind(socket_fd, address.__sockaddr__, address_length);
    }

    struct sockaddr_in loopback_address = *address.__sockaddr_in__;
    loopback_address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return libc_bind(socket_fd, &loopback_address, sizeof loopback_address);
}
