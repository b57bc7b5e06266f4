// A Transport on libcurl. It keeps its connection, and serves one request at a time.
// The program must ignore SIGPIPE.
#pragma once

#include <curl/curl.h>

#include "mini_agent.hpp"

namespace ma = mini_agent;

class CurlTransport {
public:
    ma::Result<> operator()(const ma::HttpRequest& request, ma::HttpReceiver& receiver,
                            const ma::CancelToken& cancel) const {
        Transfer transfer{receiver};
        CURL* easy = transfer.easy.get();
        std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                                   curl_slist_free_all);
        for (const auto& [name, value] : request.headers)
            curl_slist_append(headers.get(), std::string(name).append(": ").append(value).c_str());
        curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
        curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.data());
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
        curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, 10L);
        curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);  // or threads would race over signal handlers
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
        if (const char* file = std::getenv("SSL_CERT_FILE")) curl_easy_setopt(easy, CURLOPT_CAINFO, file);

        curl_multi_add_handle(multi_.get(), easy);
        ma::Result<> done = run(transfer, cancel);
        curl_multi_remove_handle(multi_.get(), easy);
        return done;
    }

private:
    using Clock = std::chrono::steady_clock;

    struct Transfer {
        ma::HttpReceiver& receiver;
        std::unique_ptr<CURL, void (*)(CURL*)> easy{curl_easy_init(), curl_easy_cleanup};
        Clock::time_point last_heard = Clock::now();
        bool has_head = false;
    };

    // curl's own wait also watches the token, so an abort needs no polling.
    ma::Result<> run(Transfer& transfer, const ma::CancelToken& cancel) const {
        const ma::Result<std::vector<int>> handles = cancel.wait_handles();
        if (!handles) return handles.error();
        std::vector<curl_waitfd> waits;
        for (const int handle : *handles) waits.push_back({handle, CURL_WAIT_POLLIN, 0});

        for (int running = 1; curl_multi_perform(multi_.get(), &running) == CURLM_OK && running > 0;) {
            if (cancel.cancelled()) return ma::Error{ma::ErrorKind::aborted, "Aborted"};
            const std::chrono::milliseconds limit = transfer.receiver.timeout();
            const auto silent =
                std::chrono::floor<std::chrono::milliseconds>(Clock::now() - transfer.last_heard);
            if (limit.count() > 0 && silent >= limit) return ma::Error{ma::ErrorKind::network, "Timed out"};
            const std::chrono::milliseconds longest = std::chrono::minutes(1);
            const auto wait = limit.count() > 0 ? std::min(limit - silent, longest) : longest;
            curl_multi_poll(multi_.get(), waits.data(), static_cast<unsigned>(waits.size()),
                            static_cast<int>(wait.count()), nullptr);
        }
        int left = 0;
        const CURLMsg* end = curl_multi_info_read(multi_.get(), &left);
        const CURLcode code = end ? end->data.result : CURLE_FAILED_INIT;
        if (code == CURLE_OK) return pass_on_head(transfer), ma::Result<>();
        return ma::Error{code == CURLE_PEER_FAILED_VERIFICATION ? ma::ErrorKind::tls : ma::ErrorKind::network,
                         curl_easy_strerror(code)};
    }

    static void pass_on_head(Transfer& transfer) {
        if (std::exchange(transfer.has_head, true)) return;
        long status = 0;
        curl_easy_getinfo(transfer.easy.get(), CURLINFO_RESPONSE_CODE, &status);
        ma::Headers headers;
        for (curl_header* header = nullptr;
             (header = curl_easy_nextheader(transfer.easy.get(), CURLH_HEADER, -1, header));) {
            headers[header->name] = header->value;
        }
        transfer.receiver.on_head(static_cast<int>(status), headers);
    }

    static std::size_t take_body(char* bytes, std::size_t /*one*/, std::size_t size, void* data) {
        Transfer& transfer = *static_cast<Transfer*>(data);
        pass_on_head(transfer);
        transfer.last_heard = Clock::now();
        return transfer.receiver.on_body({bytes, size}) ? size : 0;
    }

    std::shared_ptr<CURLM> multi_{curl_multi_init(), curl_multi_cleanup};
};
